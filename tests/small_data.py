"""A few photos of each labelled set, for runs that must end in seconds."""

import json
import shutil

from support import DATA


def copy_some(name, count, root):
    labels = json.loads((DATA / name / "labels.json").read_bytes())
    labels["images"] = labels["images"][:count]
    ids = {image["id"] for image in labels["images"]}
    labels["annotations"] = [a for a in labels["annotations"] if a["image_id"] in ids]
    for image in labels["images"]:
        path = root / name / image["file_name"]
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(DATA / name / image["file_name"], path)
    (root / name / "labels.json").write_text(json.dumps(labels))
    return root / name
