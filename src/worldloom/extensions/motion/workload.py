"""The work of the `motion` encoder."""

from functools import partial

import torch

from worldloom.encoders.workload import videosaur_work
from worldloom.extensions.motion.config import MotionSettings
from worldloom.extensions.motion.encoder import KindNetwork
from worldloom.extensions.motion.mask_network import MaskNetwork
from worldloom.training.workload import Extent, MadeUp, Training, Workload, made_up_frames


def motion_work(
    settings: MotionSettings, name: str, data: Extent, size: tuple[int, int]
) -> Workload:
    work = videosaur_work(settings, name, data, size)
    if geometry := settings.geometry:
        crop = geometry.crop, geometry.crop
        inputs = [made_up_frames(*crop), MadeUp(crop, torch.int8, 2), MadeUp((*crop, 2))]
        network = partial(MaskNetwork, geometry.width)
        work.trainings.append(Training(f"{name}, masks", geometry.train, network, inputs))
    if poses := settings.poses:
        crop = poses.crop, poses.crop
        inputs = [made_up_frames(*crop), MadeUp(crop, torch.uint8, 2)]
        kinds = partial(KindNetwork, poses.width, settings.model.num_slots)
        work.trainings.append(Training(f"{name}, masks", poses.train, kinds, inputs))
    return work
