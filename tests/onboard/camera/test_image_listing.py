from onboard.camera.image_listing import list_images


def test_images_are_listed_in_natural_order_ignoring_case(tmp_path):
    expected = ["9.jpg", "10.jpg", "day2/b.png", "Day10/a.png", "img-2.jpg", "img-10.jpg", "x1.5.jpg", "X1.10.JPG"]
    for name in (*expected, "._9.jpg", "@eaDir/9.jpg", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [str(path.relative_to(tmp_path)) for path in list_images(tmp_path)] == expected
