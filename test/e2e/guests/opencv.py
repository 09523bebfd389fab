"""Saves what OpenCV's operations give on UMats: the first few, or with `all` every one."""

import sys

import cv2
import numpy as np

assert cv2.ocl.useOpenCL()
pixels = cv2.GaussianBlur(np.random.default_rng(1).integers(0, 256, (240, 320, 3), np.uint8), (7, 7), 0)
levels = cv2.equalizeHist(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY))
colour, grey, later = (cv2.UMat(array) for array in (pixels, levels, np.roll(levels, (1, 2), (0, 1))))
real = cv2.UMat(levels.astype(np.float32))
points = cv2.UMat(np.float32([[[x, y]] for x in range(40, 280, 20) for y in range(40, 200, 20)]))
operations = {
    "colours": lambda: cv2.cvtColor(colour, cv2.COLOR_BGR2HSV),
    "resize": lambda: cv2.resize(colour, (200, 150)),
    "blur": lambda: cv2.GaussianBlur(grey, (5, 5), 1.2),
    "median": lambda: cv2.medianBlur(grey, 3),
    "sobel": lambda: cv2.Sobel(grey, cv2.CV_32F, 1, 0),
    "dilate": lambda: cv2.dilate(grey, np.ones((3, 3), np.uint8)),
    "canny": lambda: cv2.Canny(grey, 50, 150),
    "histogram": lambda: cv2.equalizeHist(later),
    "warp": lambda: cv2.warpAffine(colour, np.float32([[0.9, 0.1, 3], [-0.1, 0.9, 8]]), (320, 240)),
    "transpose": lambda: cv2.transpose(grey),
    "sum": lambda: np.array(cv2.sumElems(colour)),
    "product": lambda: cv2.gemm(real, real, 1, None, 0, flags=cv2.GEMM_2_T),
    "template": lambda: cv2.matchTemplate(grey, cv2.UMat(levels[50:62, 70:82].copy()), cv2.TM_SQDIFF),
    "dense flow": lambda: cv2.calcOpticalFlowFarneback(grey, later, cv2.UMat(), 0.5, 2, 15, 2, 5, 1.1, 0),
    "sparse flow": lambda: cv2.calcOpticalFlowPyrLK(grey, later, points, cv2.UMat())[0],
    "inverse search flow": lambda: cv2.DISOpticalFlow_create().calc(grey, later, cv2.UMat()),
}
results = {name: operation() for name, operation in list(operations.items())[: None if "all" in sys.argv else 2]}
np.savez(sys.argv[1], **{name: got.get() if isinstance(got, cv2.UMat) else got for name, got in results.items()})
