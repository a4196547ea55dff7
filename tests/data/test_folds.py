from collections import Counter

from jaxseg.data.dataset import open_dataset
from jaxseg.data.folds import fold
from tests.tiny import save, scan


def test_folds_keep_patients_whole_and_balance_the_images_of_each_class(tmp_path):
    rows = ["image,patient,label"]
    for label, sizes in {"cyst": [6, 3, 3, 2, 2, 2], "stone": [1, 1, 1, 3, 2, 1]}.items():
        for patient, size in enumerate(sizes):
            for _ in range(size):
                name = save(tmp_path / f"{len(rows)}.png", scan(len(rows))[0]).name
                rows.append(f"{name},{label}{patient},{label}")
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    dataset = open_dataset(str(tmp_path), masks=False)
    held_out = [fold(dataset, number, 3, seed=0).part("test") for number in (1, 2, 3)]
    assert sum(len({case.patient for case in cases}) for cases in held_out) == 12
    counts = [Counter(case.label for case in cases) for cases in held_out]
    assert sorted((count["cyst"], count["stone"]) for count in counts) == [(5, 3), (6, 3), (7, 3)]
