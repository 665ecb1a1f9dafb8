"""Pixel scores of generated frames (..., H, W, 3) uint8 against true ones."""

import cv2
import numpy as np

MAX_PSNR = 60.0  # decibels; identical frames would give infinity


def decibels(squared_error: np.ndarray) -> np.ndarray:
    """The PSNR of a mean squared error of pixels in 0..1."""
    return -10 * np.log10(np.maximum(squared_error, 10 ** (-MAX_PSNR / 10)))


def psnr(generated: np.ndarray, true: np.ndarray, mask: np.ndarray | None = None) -> float:
    """In decibels, over all frames at once, or over a `mask` (..., H, W). NaN if that is empty."""
    errors = np.square((generated.astype(np.float32) - true) / 255)
    errors = errors if mask is None else errors[mask]
    return float(decibels(errors.mean())) if errors.size else np.nan


def squared_error(generated: np.ndarray, true: np.ndarray) -> float:
    """The mean over one frame, of pixels in 0..1."""
    return cv2.norm(generated, true, cv2.NORM_L2SQR) / (255**2 * true.size)


def _ssim_by_channel(generated: np.ndarray, true: np.ndarray) -> np.ndarray:
    """(H, W, 3). It works in place, as a new array for each term takes twice as long."""
    x, y, product, squares, means_product = np.empty((5, *true.shape), np.float32)
    np.multiply(generated, np.float32(1 / 255), x)
    np.multiply(true, np.float32(1 / 255), y)
    np.square(x, squares)
    squares += np.square(y, product)
    np.multiply(x, y, product)
    for image in (x, y, product, squares):
        cv2.GaussianBlur(image, (11, 11), 1.5, image)
    np.multiply(x, y, means_product)
    x *= x
    x += np.square(y, y)
    product -= means_product
    squares -= x
    # Halves of the luminance and structure terms' numerators, and their denominators.
    means_product += 0.01**2 / 2
    product += 0.03**2 / 2
    x += 0.01**2
    squares += 0.03**2
    product *= means_product
    squares *= x
    return cv2.divide(product, squares, product, scale=4)


def ssim_map(generated: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Wang et al.'s SSIM at each pixel (H, W) of one frame, with an 11-pixel Gaussian window."""
    return _ssim_by_channel(generated, true).mean(2)


def frame_ssim(generated: np.ndarray, true: np.ndarray) -> float:
    """The mean over one frame, without the border that the window overhangs."""
    return float(_ssim_by_channel(generated, true)[5:-5, 5:-5].mean())


def ssim(generated: np.ndarray, true: np.ndarray) -> float:
    """The mean over frames (T, H, W, 3)."""
    return float(np.mean([frame_ssim(*pair) for pair in zip(generated, true, strict=True)]))
