"""What a camera adds to the light, as an image itself shows it. model.py puts it together."""
