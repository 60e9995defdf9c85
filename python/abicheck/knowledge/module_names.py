"""The packages on PyPI that hold popular modules. Source: the files in their wheels.

No other name is guessed from a module's, since anyone may have registered it.
"""

_OF_THE_SAME_NAME = "numpy scipy pandas matplotlib packaging psutil requests setuptools six tqdm"
PACKAGE_OF_MODULE = {
    **{name: name for name in _OF_THE_SAME_NAME.split()},
    "PIL": "pillow",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "typing_extensions": "typing-extensions",
    "yaml": "pyyaml",
}
