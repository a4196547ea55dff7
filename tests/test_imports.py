import subprocess
import sys


def test_importing_changes_nothing_and_loads_no_more_than_it_needs():
    script = """
import os, sys
import jaxseg, jaxseg.cli
assert not {"jax", "numpy"} & set(sys.modules)
import jax
before = dict(jax.config.values), dict(os.environ)
jaxseg.create_model("unet_vgg16")
assert not {"PIL", "matplotlib", "SimpleITK", "nibabel", "h5py", "huggingface_hub"} & set(sys.modules)
[getattr(jaxseg, name) for name in jaxseg.__all__]
assert before == (dict(jax.config.values), dict(os.environ))
assert not {"tensorflow", "torch", "SimpleITK", "nibabel"} & set(sys.modules)
jax.config.update("jax_num_cpu_devices", 3)  # refused if JAX has started
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
