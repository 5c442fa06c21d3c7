"""Every setting of a run, typed and checked. Workers use it too, so it does not import Hydra."""

from eddl.config.run import Config, from_dict

__all__ = ["Config", "from_dict"]
