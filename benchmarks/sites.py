"""CEDAR, Dutch and Bengali as three sites: each alone, federated and pooled, on unseen writers."""

import argparse

from benchmarks.corpus import DATASET_TITLES, STORE, Corpus, load_test_corpus, load_tuning_corpus
from benchmarks.folds import FEATURE_STORE, FOLD_COUNT, TRIALS, build_training_set
from benchmarks.tables import concatenate_trials, print_header, print_row
from sigmodels.data.splits import Split
from sigmodels.evaluation.metrics.intervals import Bootstrap, estimate_eer_difference
from sigmodels.evaluation.metrics.trials import Scores, score_trials
from sigmodels.federated.coordinator import Coordinator
from sigmodels.federated.messages import Plan
from sigmodels.federated.participant import Participant
from sigmodels.federated.transport import InProcessTransport
from sigmodels.training.loop import TrainingContext
from sigmodels.verifiers.matcher.trainer import MatcherTrainer
from sigmodels.verifiers.variants import REAL


def split_site(name: str, fold: int) -> dict[Split, Corpus]:
    corpus = load_tuning_corpus(name)
    validation = corpus.select_fold(fold - 1, FOLD_COUNT)
    test = load_test_corpus(name).select_fold(fold, FOLD_COUNT)
    return {
        "train": corpus.exclude_writers(validation).exclude_writers(test),
        "validation": validation.limit_signatures(),
        "test": test.limit_signatures(),
    }


def run_fold(plan: Plan, fold: int) -> dict[str, Scores]:
    """Score each training mode. A model gets the plan's steps for each site that it trains on."""
    sites = {name: split_site(name, fold) for name in DATASET_TITLES}

    def train_centrally(*names: str) -> MatcherTrainer:
        corpus = Corpus.from_parts(sites[name]["train"] for name in names)
        config = plan.matcher.model_copy(update={"steps": plan.matcher.steps * len(names)})
        training = build_training_set(REAL, corpus)
        return MatcherTrainer.fit(training, config, plan.seed, TrainingContext())

    def create_participant(name: str) -> Participant:
        scans = {split: corpus.scans for split, corpus in sites[name].items()}
        return Participant(
            name, scans, lambda split, _: sites[name][split].dataset, STORE, TrainingContext()
        )

    def score_site(trainer: MatcherTrainer, name: str) -> Scores:
        scorer = trainer.export(FEATURE_STORE)
        return score_trials(
            scorer, sites[name]["test"].dataset, TRIALS.references, impostor_count=0
        )

    transport = InProcessTransport({name: create_participant(name).app for name in sites})
    federated, _ = Coordinator(plan, transport, TrainingContext()).run_federation()
    pooled = train_centrally(*sites)
    return {
        "Alone": concatenate_trials([score_site(train_centrally(name), name) for name in sites]),
        "Federated": concatenate_trials([score_site(federated, name) for name in sites]),
        "Pooled": concatenate_trials([score_site(pooled, name) for name in sites]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folds", type=int, nargs="+", default=list(range(FOLD_COUNT)))
    folds = [
        run_fold(Plan(seed=fold, evaluation=TRIALS), fold) for fold in parser.parse_args().folds
    ]
    tables = [concatenate_trials([fold[mode] for fold in folds]) for mode in folds[0]]
    print_header("Test writers", "References", *folds[0], "Federated minus alone")
    for prefix, title in [*DATASET_TITLES.items(), ("", "All")]:
        for count in TRIALS.references:
            mask = tables[0]["writer"].str.startswith(prefix) & (tables[0]["references"] == count)
            alone, federated, _ = selected = [table[mask] for table in tables]
            eers = (Bootstrap(trials, "skilled").estimate_eer_percent() for trials in selected)
            difference = estimate_eer_difference(federated, alone, "skilled")
            print_row(f"{title}, {alone['writer'].nunique()}", count, *eers, f"{difference:+.1f}")


if __name__ == "__main__":
    main()
