"""The media type of a stored thumbnail or example image."""


def get_media_type(image_bytes: bytes) -> str:
    """`image_bytes` is a file that adrost encoded: WebP, PNG or JPEG."""
    return {b"RIFF": "image/webp", b"\x89PNG": "image/png"}.get(image_bytes[:4], "image/jpeg")
