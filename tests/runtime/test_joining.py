"""What JAX is told under each launcher. Nothing is connected."""

import os

import jax
import pytest

from jaxseg.errors import JaxsegError
from jaxseg.runtime import processes

SLURM = {"SLURM_STEP_TASKS_PER_NODE": "2(x2),1", "SLURM_PROCID": "3", "SLURM_NODEID": "1", "SLURM_LOCALID": "1"}
MPI_5 = {"OMPI_COMM_WORLD_SIZE": "8", "OMPI_COMM_WORLD_RANK": "6"}
MPI_5 |= {"OMPI_COMM_WORLD_LOCAL_SIZE": "4", "OMPI_COMM_WORLD_LOCAL_RANK": "2"}


@pytest.fixture
def join(monkeypatch):
    def join(environment, coordinator="auto"):
        told = {}
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environment)
            patch.setattr(jax.distributed, "initialize", told.update)
            processes.join(coordinator, None, None)
        return told

    return join


@pytest.mark.parametrize(
    ("environment", "gpus"),
    [
        ({"CUDA_VISIBLE_DEVICES": "0,1"}, [1]),
        ({"CUDA_VISIBLE_DEVICES": "4,5,6,7"}, [2, 3]),
        ({}, [1]),
        ({"CUDA_VISIBLE_DEVICES": "0"}, []),
        ({"CUDA_VISIBLE_DEVICES": "0,1", "SLURM_GPUS_PER_TASK": "2"}, []),
        ({"SLURM_NODEID": "2", "SLURM_LOCALID": "0"}, []),
        ({"JAX_LOCAL_DEVICE_IDS": "3"}, None),
    ],
)
def test_slurms_tasks_share_the_gpus_that_they_see(join, environment, gpus):
    told = join(SLURM | environment)
    assert (told["num_processes"], told["process_id"], told["local_device_ids"]) == (5, 3, gpus)


def test_open_mpi_5_needs_only_an_address_even_inside_a_slurm_job(join):
    told = join(SLURM | MPI_5, "node0:29500")
    assert (told["num_processes"], told["process_id"], told["local_device_ids"]) == (8, 6, [2])


def test_open_mpi_5_finds_the_address_with_mpi4py_or_asks_for_it(join, monkeypatch):
    monkeypatch.setattr(processes, "find_spec", lambda _: object())
    assert join(MPI_5)["cluster_detection_method"] == "mpi4py"
    monkeypatch.setattr(processes, "find_spec", lambda _: None)
    with pytest.raises(JaxsegError, match="HOST:PORT, or install mpi4py"):
        join(MPI_5)
    assert "cluster_detection_method" not in join(MPI_5 | {"OMPI_MCA_orte_hnp_uri": "of version 4"})


@pytest.mark.parametrize("coordinator", ["node0", "node0:", ":29500", "node0:http", "node0:70000"])
def test_a_coordinator_needs_a_host_and_a_port(join, coordinator):
    with pytest.raises(JaxsegError, match="a host and a port"):
        join({}, coordinator)
