"""What Slurm or Open MPI says about this process. JAX reads the same variables, but gives each process one GPU."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Launch:
    count: int
    index: int
    count_on_node: int
    index_on_node: int
    owns_gpus: bool = False  # whether the GPUs that it sees were set aside for it

    def gpus(self) -> list[int]:
        """Its share of the GPUs that it sees. None listed means all of them."""
        if self.count_on_node == 1 or self.owns_gpus:
            return []
        if not (visible := os.environ.get("CUDA_VISIBLE_DEVICES")):
            return [self.index_on_node]
        share = len(visible.split(",")) // self.count_on_node  # with too few to share, each was shown its own
        return list(range(share * self.index_on_node, share * (self.index_on_node + 1)))


def launch() -> Launch | None:
    """Open MPI comes first, since its processes inherit the variables of a Slurm job around them."""
    env = os.environ
    if "OMPI_COMM_WORLD_SIZE" in env:
        return Launch(
            count=int(env["OMPI_COMM_WORLD_SIZE"]),
            index=int(env["OMPI_COMM_WORLD_RANK"]),
            count_on_node=int(env["OMPI_COMM_WORLD_LOCAL_SIZE"]),
            index_on_node=int(env["OMPI_COMM_WORLD_LOCAL_RANK"]),
        )
    if "SLURM_STEP_TASKS_PER_NODE" in env:
        counts = _tasks_on_nodes(env["SLURM_STEP_TASKS_PER_NODE"])
        return Launch(
            count=sum(counts),
            index=int(env["SLURM_PROCID"]),
            count_on_node=counts[int(env["SLURM_NODEID"])],
            index_on_node=int(env["SLURM_LOCALID"]),
            owns_gpus="SLURM_GPUS_PER_TASK" in env,
        )
    return None


def is_open_mpi_5() -> bool:
    """Unlike version 4, it tells no process where the first one runs."""
    return "OMPI_COMM_WORLD_SIZE" in os.environ and "OMPI_MCA_orte_hnp_uri" not in os.environ


def _tasks_on_nodes(listed: str) -> list[int]:
    """Expand Slurm's short form.

    >>> _tasks_on_nodes("4(x2),1")
    [4, 4, 1]
    """
    counts = []
    for group in listed.split(","):
        tasks, _, nodes = group.removesuffix(")").partition("(x")
        counts += [int(tasks)] * int(nodes or 1)
    return counts
