"""Convolution, normalisation, pooling and upsampling of images and volumes, channels last."""

from jaxseg.ops.conv import conv2d, conv2d_upsampled, conv3d, plain_forms
from jaxseg.ops.layers import Conv
from jaxseg.ops.norm import BATCH_AXIS, BatchNorm
from jaxseg.ops.resample import avg_pool, depth_to_space, max_pool, upsample
from jaxseg.ops.windows import PerAxis

__all__ = [
    "BATCH_AXIS",
    "BatchNorm",
    "Conv",
    "PerAxis",
    "avg_pool",
    "conv2d",
    "conv2d_upsampled",
    "conv3d",
    "depth_to_space",
    "max_pool",
    "plain_forms",
    "upsample",
]
