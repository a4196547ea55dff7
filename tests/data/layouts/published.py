"""Synthetic files named as public data sets name theirs."""

import re
from itertools import product

import numpy as np

from tests.data.small_sets import noise, save


def expand(pattern, cases):
    """Each {a,b} gives a name for each choice, and each run of # the case's number at that width."""
    parts = [part.split(",") if index % 2 else [part] for index, part in enumerate(re.split(r"[{}]", pattern))]
    for case, choice in product(cases, product(*parts)):
        yield re.sub("#+", lambda run, case=case: str(case).zfill(len(run[0])), "".join(choice))


def pixels(kind, name):
    """An image, a colour picture, a mask of several labels, or one of the binary masks 0, 1, 2, which lie apart."""
    shape = (3, 16, 16) if name.endswith((".nii.gz", ".nrrd")) else (16, 16)
    if kind in ("image", "colour", "large"):
        return noise(name, {"image": shape, "colour": (*shape, 3), "large": (*shape[:-1], 24)}[kind])
    mask = np.zeros(shape, np.uint8)
    if kind == "labels":
        mask[..., 2:6, 2:8], mask[..., 8:12, 2:8] = 1, 2
    elif kind != "empty":
        mask[..., 5 * kind : 5 * kind + 5, 4:12] = 255
    return mask


def lay_out(root, *entries, cases=range(1, 5)):
    """An entry is a kind of pixels and a pattern, and perhaps its own case numbers."""
    for kind, pattern, *own in entries:
        for name in expand(pattern, own[0] if own else cases):
            save(root / name, pixels(kind, name))
    return root


def reading(cases, *, patients=None, channels=1, labels=(), files=1, unlabelled=0, parts=(), classes=()):
    return locals() | {
        "labels": set(labels),
        "parts": set(parts),
        "classes": set(classes),
        "files": len(labels) or files,
    }


SETS = {
    "brats_2021": (
        [
            ("image", "BraTS2021_#####/BraTS2021_#####_{flair,t1,t1ce,t2}.nii.gz"),
            ("labels", "BraTS2021_#####/BraTS2021_#####_seg.nii.gz"),
        ],
        reading(4, patients=4, channels=4),
    ),
    "brats_2023": (
        [("image", f"GLI-###-{v}/GLI-###-{v}-{{t1c,t2f}}.nii.gz") for v in ("000", "001")]
        + [("labels", f"GLI-###-{v}/GLI-###-{v}-seg.nii.gz") for v in ("000", "001")],
        reading(8, patients=4, channels=2),
    ),
    "brats_2015": (
        [
            ("image", "HGG/pat####_1/VSD.O.MR_Flair.5#1.nii.gz"),
            ("image", "HGG/pat####_1/VSD.O.MR_T1.5#2.nii.gz"),
            ("labels", "HGG/pat####_1/VSD_3more.O.OT.5#7.nii.gz"),
        ],
        reading(4, patients=4, channels=2),
    ),
    "acdc": (
        [
            ("image", "patient###/patient###_{4d,frame01,frame12}.nii.gz"),
            ("labels", "patient###/patient###_frame{01,12}_gt.nii.gz"),
        ],
        reading(8, patients=4, unlabelled=4),
    ),
    "camus": (
        [
            ("image", "nifti/patient####/patient####_{2,4}CH_{ED,ES}.nii.gz"),
            ("labels", "nifti/patient####/patient####_{2,4}CH_{ED,ES}_gt.nii.gz"),
        ],
        reading(16, patients=4),
    ),
    "promise": ([("image", "Case##.nrrd"), (0, "Case##_segmentation.nrrd")], reading(4)),
    "sliver": ([("image", "scan/liver-orig###.nrrd"), (0, "label/liver-seg###.nrrd")], reading(4)),
    "lits": (
        [
            ("image", "volume_pt1/volume-#.nii.gz", range(3)),
            ("image", "volume_pt2/volume-#.nii.gz", range(3, 6)),
            ("labels", "segmentations/segmentation-#.nii.gz", range(6)),
        ],
        reading(6),
    ),
    "lits_batches": (
        [
            ("image", "Training Batch 1/volume-#.nii.gz"),
            ("labels", "Training Batch 1/segmentation-#.nii.gz"),
            ("image", "Test/test-volume-#.nii.gz"),
        ],
        reading(4, unlabelled=4),
    ),
    "amos": (
        [
            ("image", "imagesTr/amos_####.nii.gz"),
            ("labels", "labelsTr/amos_####.nii.gz"),
            ("image", "imagesVa/amos_####.nii.gz", [8]),
            ("labels", "labelsVa/amos_####.nii.gz", [8]),
            ("image", "imagesTs/amos_####.nii.gz", [9]),
        ],
        reading(5, unlabelled=1, parts=["train", "val"]),
    ),
    "flare": (
        [("image", "images/FLARE22_Tr_####_0000.nii.gz"), ("labels", "labels/FLARE22_Tr_####.nii.gz")],
        reading(4),
    ),
    "hecktor": (
        [("image", "imagesTr/{CHUM,MDA}-###__{CT,PT}.nii.gz"), ("labels", "labelsTr/{CHUM,MDA}-###.nii.gz")],
        reading(8, channels=2),
    ),
    "kits_2023": (
        [
            ("image", "case_#####/imaging.nii.gz", range(6)),
            ("labels", "case_#####/segmentation.nii.gz", range(4)),
            (0, "case_#####/instances/kidney_instance-{1,2}_annotation-{1,2}.nii.gz", range(4)),
        ],
        reading(4, patients=4, unlabelled=2),
    ),
    "segthor": (
        [("image", "train/Patient_##/Patient_##.nii.gz"), ("labels", "train/Patient_##/GT.nii.gz")],
        reading(4, patients=4, parts=["train"]),
    ),
    "isles_2022": (
        [
            ("image", "sub-case####/ses-0001/dwi/sub-case####_ses-0001_{adc,dwi}.nii.gz"),
            ("large", "sub-case####/ses-0001/anat/sub-case####_ses-0001_FLAIR.nii.gz"),
            (0, "derivatives/sub-case####/ses-0001/sub-case####_ses-0001_msk.nii.gz"),
        ],
        reading(4, patients=4, channels=2),
    ),
    "wmh": (
        [("image", "{Utrecht,Singapore}/#/{FLAIR,T1}.nii.gz"), (0, "{Utrecht,Singapore}/#/wmh.nii.gz")],
        reading(8, channels=2, classes=["Utrecht", "Singapore"]),
    ),
    "totalsegmentator": (
        [
            ("image", "s####/ct.nii.gz"),
            (0, "s####/segmentations/rib_left_1.nii.gz"),
            (1, "s####/segmentations/rib_left_2.nii.gz"),
            (2, "s####/segmentations/vertebrae_S1.nii.gz"),
            ("empty", "s####/segmentations/{brain,vertebrae_T1,vertebrae_T3}.nii.gz"),
        ],
        reading(
            4, patients=4, labels=["rib_left_1", "rib_left_2", "vertebrae_S1", "vertebrae_T1", "vertebrae_T3", "brain"]
        ),
    ),
    "pddca": (
        [
            ("image", "0522c####/img.nrrd"),
            (0, "0522c####/structures/BrainStem.nrrd"),
            (1, "0522c####/structures/Parotid_L.nrrd"),
            (2, "0522c####/structures/Parotid_R.nrrd", [1, 2]),
        ],
        reading(4, patients=4, labels=["BrainStem", "Parotid_L", "Parotid_R"]),
    ),
    "named_people": (
        [("image", "{ann,bob,eve}/ct.nii.gz"), (0, "{ann,bob,eve}/liver.nii.gz"), (1, "{ann,bob,eve}/spleen.nii.gz")],
        reading(3, patients=3, labels=["liver", "spleen"]),
    ),
    "montgomery": (
        [
            ("image", "CXR_png/MCUCXR_####_0.png"),
            (0, "ManualMask/leftMask/MCUCXR_####_0.png"),
            (1, "ManualMask/rightMask/MCUCXR_####_0.png"),
        ],
        reading(4, labels=["left", "right"]),
    ),
    "idrid": (
        [
            ("colour", "1. Original Images/{a. Training,b. Testing} Set/IDRiD_##.png"),
            (0, "2. All Groundtruths/{a. Training,b. Testing} Set/1. Microaneurysms/IDRiD_##_MA.tif"),
            (1, "2. All Groundtruths/{a. Training,b. Testing} Set/3. Hard Exudates/IDRiD_##_EX.tif"),
        ],
        reading(8, labels=["Microaneurysms", "Hard_Exudates"], parts=["train", "test"]),
    ),
    "refuge": (
        [
            ("colour", "Training400/Glaucoma/g####.jpg"),
            ("colour", "Training400/Non-Glaucoma/n####.jpg"),
            ("labels", "Annotation-Training400/Disc_Cup_Masks/Glaucoma/g####.bmp"),
            ("labels", "Annotation-Training400/Disc_Cup_Masks/Non-Glaucoma/n####.bmp"),
            ("colour", "REFUGE-Validation400/V####.jpg"),
            ("labels", "REFUGE-Validation400-GT/Disc_Cup_Masks/V####.bmp"),
        ],
        reading(12, parts=["train", "val"], classes=["Glaucoma", "Non-Glaucoma"]),
    ),
    "glas": (
        [("colour", "{train,testA,testB}_#.bmp"), ("labels", "{train,testA,testB}_#_anno.bmp")],
        reading(12, parts=["train", "test"]),
    ),
    "cvc_clinic": ([("colour", "Original/#.png"), (0, "Ground Truth/#.png")], reading(4)),
    "kvasir_renamed": (
        [("colour", "frames/cju#qkwl35piq0993l0dewei2.jpg"), (0, "polyps/cju#qkwl35piq0993l0dewei2.jpg")],
        reading(4),
    ),
    "isic": (
        [
            ("colour", "ISIC2018_Task1-2_Training_Input/ISIC_#######.jpg"),
            (0, "ISIC2018_Task1_Training_GroundTruth/ISIC_#######_segmentation.png"),
        ],
        reading(4),
    ),
    "hc18": (
        [
            ("image", "training_set/###_HC.png"),
            (0, "training_set/###_HC_Annotation.png"),
            ("image", "training_set/###_2HC.png", [2, 3]),
            (0, "training_set/###_2HC_Annotation.png", [2, 3]),
            ("image", "test_set/###_HC.png"),
        ],
        reading(6, unlabelled=4),
    ),
    "tn3k": (
        [("image", "{trainval,test}-image/####.jpg"), (0, "{trainval,test}-mask/####.jpg")],
        reading(8, parts=["train", "test"]),
    ),
    "cell_tracking": (
        [("image", "0{1,2}/t###.tif", range(7)), ("labels", "0{1,2}_GT/SEG/man_seg###.tif", [2, 5])],
        reading(4, patients=2, unlabelled=10),
    ),
    "cityscapes": (
        [
            ("colour", f"leftImg8bit/{p}/{c}/{c}_######_000019_leftImg8bit.png")
            for p, c in (("train", "ulm"), ("val", "lindau"))
        ]
        + [
            ("labels", f"gtFine/{p}/{c}/{c}_######_000019_gtFine_{{color,instanceIds,labelIds}}.png")
            for p, c in (("train", "ulm"), ("val", "lindau"))
        ],
        reading(8, parts=["train", "val"], classes=["ulm", "lindau"]),
    ),
    "voc": ([("colour", "JPEGImages/frame_#.jpg"), ("labels", "Segmentation{Class,Object}/frame_#.png")], reading(4)),
    "busi": (
        [
            ("image", "benign/benign (#).png"),
            (0, "benign/benign (#)_mask.png"),
            (1, "benign/benign (#)_mask_{1,2,3}.png", [2]),
            ("image", "normal/normal (#).png"),
            ("empty", "normal/normal (#)_mask.png"),
        ],
        reading(8, files=4, classes=["benign", "normal"]),
    ),
    "nuclei": (
        [("colour", "0a1b2c3d#/images/0a1b2c3d#.png"), *[(n, f"0a1b2c3d#/masks/#f9e8d7c6{n}.png") for n in range(3)]],
        reading(4, patients=4, files=3),
    ),
    "numbered_objects": (
        [("image", "images/well#.png"), *[(n, f"masks/well#/{n}.png") for n in range(3)]],
        reading(4, files=3),
    ),
    "numbered_classes": (
        [("image", "scan#.png"), (0, "scan#_class1.png"), (1, "scan#_class2.png")],
        reading(4, labels=["class1", "class2"]),
    ),
    "labelme_export": (
        [("image", "us#_json/img.png"), ("labels", "us#_json/label.png"), ("colour", "us#_json/label_viz.png")],
        reading(4, patients=4),
    ),
    "channel_folders": ([("image", "{dapi,actin}/well#.tif"), (0, "cells/well#.tif")], reading(4, channels=2)),
    "snapshots": (
        [
            ("image", "rawdata/sub-v###/sub-v###_ct.nii.gz"),
            ("labels", "derivatives/sub-v###/sub-v###_seg-vert_msk.nii.gz"),
            ("colour", "derivatives/sub-v###/sub-v###_seg-vert_snp.png"),
        ],
        reading(4, patients=4),
    ),
    "renamed_in_one_part": (
        [
            ("colour", "{train,valid}/image/#.jpg"),
            *[(n, f"train/label/{name}/#.tif") for n, name in enumerate(("EX", "HE"))],
            *[(n, f"valid/segmentation label/{name}/#.tif") for n, name in enumerate(("EX", "HE"))],
        ],
        reading(8, labels=["EX", "HE"], parts=["train", "val"]),
    ),
    "subsets": (
        [("image", f"subset{n}/1.3.#.nrrd", [n + 4, n + 7]) for n in range(3)]
        + [(0, "lungs/1.3.#.nrrd", range(4, 10))],
        reading(6),
    ),
    "series_names": (
        [
            ("image", "{Ames A/3 Thorax B31f,Best B/2 CT ABD,Cole C/4 venous}.nrrd"),
            ("labels", "{Ames A,Best B,Cole C}/Segmentation-label.nrrd"),
        ],
        reading(3, patients=3),
    ),
    "with_predictions": (
        [
            ("image", "scans/#.nii.gz", range(9)),
            (0, "truth/#.nii.gz", range(4)),
            (0, "predictions/#.nii.gz", range(4, 9)),
        ],
        reading(4, unlabelled=5),
    ),
    "with_a_template": (
        [("image", "a/p#/t1.nii.gz"), (0, "a/p#/lesion.nii.gz"), ("image", "atlas.nii.gz")],
        reading(4, patients=4, unlabelled=1),
    ),
    "mammograms": (
        [("image", "images/10#_{L,R}_{CC,MLO}.png"), (0, "masks/10#_{L,R}_{CC,MLO}.png")],
        reading(16, patients=4),
    ),
    "numbered_slices": (
        [("image", "images/liver_#_{40,41}.png", range(11)), (0, "masks/liver_#_{40,41}.png", range(11))],
        reading(22, patients=11),
    ),
    "flat_slices": (
        [("image", "ct/patient##_slice{1,2,3}.png"), (0, "gt/patient##_slice{1,2,3}.png")],
        reading(12, patients=4),
    ),
}

# Each has rival sets of files, and the flag that chooses.
AMBIGUOUS = {
    "drive": (
        "--masks",
        [
            ("colour", "training/images/##_training.tif"),
            (0, "training/1st_manual/##_manual1.gif"),
            (2, "training/mask/##_training_mask.gif"),
        ],
    ),
    "chase": (
        "--masks",
        [("colour", "Image_##{L,R}.jpg"), (0, "Image_##{L,R}_1stHO.png"), (1, "Image_##{L,R}_2ndHO.png")],
    ),
    "stare": (
        "--masks",
        [("colour", "stare-images/im####.png"), (0, "labels-ah/im####.ah.png"), (0, "labels-vk/im####.vk.png")],
    ),
    "hrf": (
        "--masks",
        [("colour", "images/##_{h,dr}.jpg"), (0, "manual1/##_{h,dr}.tif"), (2, "mask/##_{h,dr}_mask.tif")],
    ),
    "raters": ("--masks", [("image", "case##/image.nii.gz"), (0, "case##/task01_seg{01,02,03}.nii.gz")]),
    "whole_and_parts": (
        "--masks",
        [
            ("image", "s#/ct.nii.gz"),
            ("labels", "s#/combined_labels.nii.gz"),
            (0, "s#/segmentations/liver.nii.gz"),
            (1, "s#/segmentations/spleen.nii.gz"),
        ],
    ),
    "two_folders": ("--masks", [("image", "images/#.png"), (0, "masks/#.png"), (1, "labels/#.png")]),
    "two_exports": ("--images", [("colour", "{Original,Enhanced}/#.png"), (0, "Ground Truth/#.png")]),
    "skull_stripped": ("--images", [("image", "p#/{T1w,T1w_brain}.nii.gz"), (0, "p#/T1w_brainmask.nii.gz")]),
    "stages": ("--images", [("image", "p#/{raw,processed}.nii.gz"), (0, "p#/gt.nii.gz")]),
}
