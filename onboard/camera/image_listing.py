"""Finds the image files in a directory, in natural order."""

from pathlib import Path

from natsort import natsort_keygen, ns

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".ppm", ".pgm"}

natural_sort_key = natsort_keygen(key=str, alg=ns.IGNORECASE)  # puts `img2` before `IMG10`


def is_ignored_name(name: str) -> bool:
    """Return whether `name` is hidden, or is metadata that file servers and archivers create beside images."""
    return name.startswith((".", "~")) or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "lost+found")


def list_images(directory: Path) -> list[Path]:
    """Return every image under `directory`, recursively, except those with an ignored name in their path."""
    image_paths = (
        path
        for path in directory.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(map(is_ignored_name, path.relative_to(directory).parts))
        and not path.is_dir()
    )
    return sorted(image_paths, key=natural_sort_key)
