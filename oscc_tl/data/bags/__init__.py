"""Bags: one slide's tile vectors in a file, as `embed`, CLAM, TRIDENT and STAMP write it."""

from oscc_tl.data.bags.attributes import Attributes
from oscc_tl.data.bags.cohort import BagSummary, compare_with_run, shared_attributes, summarise_bags
from oscc_tl.data.bags.files import BAG_SUFFIXES, Bag, is_bag, read_bag, write_bag
from oscc_tl.data.bags.folders import bags_or_images

__all__ = [
    "BAG_SUFFIXES",
    "Attributes",
    "Bag",
    "BagSummary",
    "bags_or_images",
    "compare_with_run",
    "is_bag",
    "read_bag",
    "shared_attributes",
    "summarise_bags",
    "write_bag",
]
