"""Transformers and functions that turn tables, measurements and images into features."""

from typing import TYPE_CHECKING

import lazy_loader

__all__ = ["CANONICAL_LANDMARKS", "LBPPyramid", "TableEncoder", "bin_equal_frequency", "register_face"]

if TYPE_CHECKING:
    from minrisk.image.lbp import LBPPyramid
    from minrisk.image.registration import CANONICAL_LANDMARKS, register_face
    from minrisk.preprocessing.binning import bin_equal_frequency
    from minrisk.preprocessing.table_encoder import TableEncoder
else:
    # The names are defined in sibling packages, so the module paths are relative to `minrisk`.
    __getattr__, __dir__, _ = lazy_loader.attach(
        "minrisk",
        submod_attrs={
            "image.lbp": ["LBPPyramid"],
            "image.registration": ["CANONICAL_LANDMARKS", "register_face"],
            "preprocessing.binning": ["bin_equal_frequency"],
            "preprocessing.table_encoder": ["TableEncoder"],
        },
    )
