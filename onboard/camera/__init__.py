"""Sources of image frames: live cameras and recordings."""
