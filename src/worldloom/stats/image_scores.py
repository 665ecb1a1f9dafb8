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


def ssim_map(generated: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Wang et al.'s SSIM at each pixel (H, W) of one frame, with an 11-pixel Gaussian window."""
    x = generated.astype(np.float32) / 255
    y = true.astype(np.float32) / 255
    mx, my, xx, yy, xy = (
        cv2.GaussianBlur(image, (11, 11), 1.5) for image in (x, y, x * x, y * y, x * y)
    )
    luminance = (2 * mx * my + 0.01**2) / (mx**2 + my**2 + 0.01**2)
    structure = (2 * (xy - mx * my) + 0.03**2) / (xx + yy - mx**2 - my**2 + 0.03**2)
    return (luminance * structure).mean(2)


def ssim(generated: np.ndarray, true: np.ndarray) -> float:
    """The mean over frames (T, H, W, 3), without the border that the window overhangs."""
    return float(
        np.mean([ssim_map(*pair)[5:-5, 5:-5] for pair in zip(generated, true, strict=True)])
    )
