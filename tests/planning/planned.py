"""The default plan for arrays."""

from dataclasses import replace

from jaxseg import Arrays, Config
from jaxseg.planning.plan import make_plan
from jaxseg.planning.recipes import resolve, suited_to
from jaxseg.workflows.own_parts import separate
from jaxseg.workflows.prepare import read_data


def planned(images, masks, spacing=None, **settings):
    """The plan and the data set."""
    data = Arrays(images, masks, patients=range(len(images)), spacing=spacing)
    asked, own = separate(Config(), {"data": data, "weights": "none", "steps": 1000} | settings, None, ())
    dataset = read_data(resolve(asked), own)
    return make_plan(resolve(replace(asked, model=suited_to(asked, dataset) or asked.model)), dataset), dataset
