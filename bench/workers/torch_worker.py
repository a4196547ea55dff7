"""PyTorch's side of the speed benchmark. The one argument, auto, on or off, chooses torch.compile."""

import sys

import numpy as np
import torch
from torch import Tensor

from bench.workers import layouts
from bench.workers.protocol import PREDICT, TRAIN, Job, Workload, serve
from bench.workers.torch_models import counts, make_network


def build(job: Job) -> Workload:
    gpu = torch.cuda.is_available()
    device = torch.device("cuda" if gpu else "cpu")
    compiled = {"auto": gpu, "on": True, "off": False}[sys.argv[1]]
    torch.manual_seed(0)
    # XLA and TensorFlow do these by default: flush denormals, tune cuDNN, and allow TF32 on a GPU.
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = gpu

    layout = layouts.LAYOUTS[job.model]
    channels_last = torch.channels_last_3d if job.depth > 1 else torch.channels_last
    network = make_network(layout, job.height).to(device, memory_format=channels_last)
    trainable = [weight for weight in network.parameters() if weight.requires_grad]
    adam = torch.optim.Adam(trainable, layouts.LEARNING_RATE, layouts.BETAS, layouts.EPSILON, fused=True)
    loss = torch.compile(network.loss) if compiled else network.loss
    forward = torch.compile(network, options={"freezing": True}) if compiled else network

    def held(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).pin_memory() if gpu else torch.from_numpy(array)

    def mixed_precision() -> torch.autocast:
        return torch.autocast(device.type, torch.bfloat16, enabled=gpu)

    arrays = layouts.synthetic_batches(job, layout.channels, layout.segments)
    batches = [(held(images).movedim(-1, 1), held(targets)) for images, targets in arrays]

    def train() -> float:
        network.train().encoders.train(not layout.frozen)
        for batch in batches:
            adam.zero_grad()
            with mixed_precision():
                value = loss(*(part.to(device, non_blocking=True) for part in batch))
            value.backward()
            adam.step()
        return value.item()  # queued behind the last update, so this waits for the device

    @torch.no_grad()
    def predict() -> list[Tensor]:
        network.eval()
        with mixed_precision():
            return [forward(images.to(device, non_blocking=True)).cpu() for images, _ in batches]

    mode = ("torch.compile" if compiled else "eager") + (", bfloat16" if gpu else ", float32")
    return Workload(
        counts=counts(network),
        version=f"PyTorch {torch.__version__}, {mode}",
        device=torch.cuda.get_device_name() if gpu else "cpu",
        rows={PREDICT: predict, TRAIN: train},
        device_peak_bytes=lambda: torch.cuda.max_memory_allocated() if gpu else None,
    )


if __name__ == "__main__":
    serve(build)
