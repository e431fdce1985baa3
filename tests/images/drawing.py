"""Annotations as QuPath writes them, and where `patches` then cuts."""

import json

from oscc_tl.storage.tables import read_table


def places(manifest):
    return {(int(row.x), int(row.y)): row.label for row in read_table(manifest).itertuples()}


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def annotation(classification, *rings, **properties):
    stated = {
        "objectType": "annotation",
        "classification": classification and {"name": classification},
    }
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": rings},
        "properties": stated | properties,
    }


def geojson(*features):
    return json.dumps({"type": "FeatureCollection", "features": features})
