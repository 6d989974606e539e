from pathlib import Path
from PIL import Image
from skyground.processing import ImageSource

def image_size(path):
    with Image.open(path) as image:
        return image.size

def open_scene(path):
    return ImageSource(Image.open(path).convert("RGB"))
