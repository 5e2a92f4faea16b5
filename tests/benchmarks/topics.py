"""ReplicatedSoftmax on 20 Newsgroups: perplexity, and retrieval beside LDA. Four minutes on a core.

    python tests/benchmarks/topics.py FOLDER

tools/write_large_sets.py writes the posts into FOLDER. Every setting but `n_hidden` is the default,
which was checked by training on seven eighths of the training posts and scoring the rest.
"""

import sys
from pathlib import Path
from time import process_time

import numpy as np
from common import describe_machine, report
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.neighbors import NearestNeighbors

from rbm_nb import ReplicatedSoftmax
from rbm_nb.beyond.annealing import ais
from rbm_nb.beyond.topics import TopicModel, perplexity
from rbm_nb.guide.contrastive_divergence import free_energy


def read(folder, part):
    """The posts' groups, and their texts."""
    lines = (Path(folder) / f"20newsgroups-{part}.tsv").read_text("utf-8").splitlines()
    groups, texts = zip(*(line.split("\t") for line in lines), strict=True)
    return np.array(groups), texts


def damped(counts):
    """round(log(1 + count)), as in the paper."""
    return counts.log1p().rint()


def measure(name, train, test, target):
    uses = np.ravel(train.sum(axis=0)) + 1
    unigram = perplexity(test @ np.log(uses / uses.sum()), np.ravel(test.sum(axis=1)))
    start = process_time()
    topics = ReplicatedSoftmax(50, random_state=0).fit(train)
    trained = process_time()
    score = topics.perplexity(test)
    figure = (
        f"{score:.0f}, {1 - score / unigram:.1%} below the unigram model's {unigram:.0f}; "
        f"{trained - start:.0f} CPU-seconds to train and {process_time() - trained:.0f} to score"
    )
    return topics, report(f"Perplexity, {name}", figure, target, score <= 0.8 * unigram)


def cross_check(topics, test, length):
    """Compare log Z at one length with the paper's way: AIS from the unigram model."""
    model = TopicModel(topics.weights_, topics.visible_bias_, topics.hidden_bias_)
    post = test[np.flatnonzero(np.ravel(test.sum(axis=1)) == length)[:1]]
    ours = -float(free_energy(model, post.toarray())[0]) - topics.score(post)
    other = ais(model.at_length(length), model.visible_bias, temperatures=5000, chains=50).value
    figure = f"{ours:.1f} over lengths, {other:.1f} from the unigram model"
    target = "ours at most 0.02 nats a word lower, since lower flatters"
    return report(f"log Z at {length} words", figure, target, ours > other - 0.02 * length)


def by_cosine(queries, library):
    search = NearestNeighbors(n_neighbors=100, metric="cosine").fit(library)
    return search.kneighbors(queries, return_distance=False)


def retrievals(topics, train, test):
    """Each method's 100 nearest training posts for every test post."""
    yield "ReplicatedSoftmax(50)", topics.similar(test, train, 100)[0]
    start = process_time()
    lda = LatentDirichletAllocation(50, max_iter=30, random_state=0).fit(train)
    print(f"      LDA took {process_time() - start:.0f} CPU-seconds to train")
    codes = lda.transform(test), lda.transform(train)
    yield "LDA(50), cosine", by_cosine(*codes)
    yield "LDA(50), Hellinger distance", by_cosine(*map(np.sqrt, codes))
    yield (
        "tf-idf, 2,000 words",
        by_cosine(*map(TfidfTransformer().fit(train).transform, (test, train))),
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    describe_machine()
    (groups, texts), (truth, new) = read(sys.argv[1], "train"), read(sys.argv[1], "test")
    vectorizer = CountVectorizer(stop_words="english", max_features=2000).fit(texts)
    raw = vectorizer.transform(texts), vectorizer.transform(new)
    train, test = map(damped, raw)

    topics, met = measure("damped counts", train, test, "20% below; published 29%")
    met = [met, cross_check(topics, test, 50), measure("raw counts", *raw, "20% below")[1]]
    for name, found in retrievals(topics, train, test):
        same = groups[found] == truth[:, None]
        shares = ", ".join(f"{same[:, :n].mean():.1%} of {n}" for n in (1, 10, 100))
        print(f"      From the query's own group, {name}: {shares}", flush=True)
    sys.exit(not all(met))
