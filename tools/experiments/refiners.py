"""GroundeR, One-Stage and ReSC on Flickr30k, each alone, with OptiBoxHead and with EdgeRefineHead."""

import optibox_mm.plugin  # noqa: F401
from optibox_mm.cli import one_line_messages
from optibox_mm.engine.experiments import Experiment, table

MODELS = {"GroundeR": "grounder/grounder-small", "One-Stage": "one_stage/one-stage-small", "ReSC": "resc/resc-small"}
# OWL-ViT takes longer over an image than all of GroundeR's training does.
IMAGES_WITH_PROPOSALS = 1500
COLUMNS = ("Acc@0.5", "Acc@0.75", "mAcc")


@one_line_messages()
def main() -> None:
    experiment = Experiment.from_command_line(__doc__)
    proposer = experiment.config("grounder/owlvit-proposals_flickr30k.py")
    proposer.test_dataloader.dataset.datasets[0].indices = IMAGES_WITH_PROPOSALS
    experiment.test(proposer, amp=experiment.amp)
    rows = []
    for model, stem in MODELS.items():
        images = {"train_dataloader.dataset.indices": IMAGES_WITH_PROPOSALS} if model == "GroundeR" else {}
        alone = experiment.config(f"{stem}_flickr30k.py", images)
        checkpoint = experiment.train(alone)
        optibox = experiment.config(f"{stem}_flickr30k_optibox.py", {**images, "load_from": checkpoint})
        results = {
            "none": experiment.test(alone, checkpoint),
            "OptiBoxHead": experiment.test(optibox, experiment.train(optibox)),
            "EdgeRefineHead": experiment.test(experiment.config(f"{stem}_flickr30k_edge.py"), checkpoint),
        }
        base = results["none"]
        for head, scores in results.items():
            rows.append([model, head, *(f"{scores[key]:.1f} ({scores[key] - base[key]:+.1f})" for key in COLUMNS)])
        if "proposal_upper_bound" in base:
            upper_bound = base["proposal_upper_bound"]
    print(table("Flickr30k test, merged-box", ["grounder", "refiner", *COLUMNS], rows))
    print(f"GroundeR's proposal upper bound: {upper_bound:.1f}")


if __name__ == "__main__":
    main()
