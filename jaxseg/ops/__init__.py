"""Convolution, normalisation, pooling and upsampling for NHWC arrays. Nothing here knows of models."""

from jaxseg.ops.conv import conv2d, conv2d_upsampled, plain_forms
from jaxseg.ops.layers import Conv
from jaxseg.ops.norm import BATCH_AXIS, BatchNorm
from jaxseg.ops.resample import avg_pool, depth_to_space, max_pool, upsample

__all__ = [
    "BATCH_AXIS",
    "BatchNorm",
    "Conv",
    "avg_pool",
    "conv2d",
    "conv2d_upsampled",
    "depth_to_space",
    "max_pool",
    "plain_forms",
    "upsample",
]
