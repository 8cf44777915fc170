"""News articles, and FactCC's claims on them."""

from hallu_jax.experiments.inputs import Built, Published
from hallu_jax.experiments.recipes import news
from hallu_jax.experiments.recipes.rows import as_jsonl
from hallu_jax.experiments.sources.github import at_commit

_STORIES = (
    "https://huggingface.co/datasets/abisee/cnn_dailymail/resolve/11343c3752184397d56efc19a8a7cceb68089318"
)
_STORY_TERMS = "the articles belong to CNN and the Daily Mail"
_FACTCC_TERMS = f"see https://github.com/salesforce/factCC; {_STORY_TERMS}"

_CNN = Published(
    "downloads/cnn_stories.tgz",
    f"{_STORIES}/data/cnn_stories.tgz",
    _STORY_TERMS,
    "sha256:e8fbc0027e54e0a916abd9c969eb35f708ed1467d7ef4e3b17a56739d65cb200",
)
_DAILY_MAIL = Published(
    "downloads/dailymail_stories.tgz",
    f"{_STORIES}/data/dailymail_stories.tgz",
    _STORY_TERMS,
    "sha256:ad69010002210b7c406718248ee66e65868b9f6820f163aa966369878d14147e",
)
_TRAINING_SPLIT = Published(
    "downloads/all_train.txt",
    "https://raw.githubusercontent.com/abisee/cnn-dailymail/master/url_lists/all_train.txt",
    "see https://github.com/abisee/cnn-dailymail",
    "sha256:a5cee49f3a6c862c26ce29308236d2a99625ab6c86a43be22d5206b2790d8029",
)
_GENERATED = Published(
    "downloads/unpaired_generated_data.tar.gz",
    "https://storage.googleapis.com/sfr-factcc-data-research/unpaired_generated_data.tar.gz",
    _FACTCC_TERMS,
    by_hand="FactCC's generated claims, which this link seems no longer to serve: save a copy, or put claims "
    "from the data_generation scripts of FactCC's repository in claims/factcc/train.jsonl",
)
# FactCC's own archive of labelled claims seems to be gone too.
_SUMMACOZ_VAL = Published(
    "downloads/SummaCoz/factcc_val.jsonl",
    at_commit("NKWBTB/SummaCoz", "dcfea00dbaed", "data/raw/factcc_val.jsonl"),
    _FACTCC_TERMS,
)

ARTICLES = Built(
    "claims/cnn/articles.jsonl",
    f"the {news.ARTICLES:,} shortest CNN stories of the training split that have {news.MIN_WORDS} words",
    as_jsonl(news.short_articles),
    (_CNN, _TRAINING_SPLIT),
    news.ARTICLES,
)
FACTCC_TRAIN = Built(
    "claims/factcc/train.jsonl",
    "FactCC's generated claims, each with its article",
    as_jsonl(news.paired_claims, member="data-original/data-train.jsonl"),
    (_GENERATED, _CNN, _DAILY_MAIL),
)
FACTCC_VAL = Built(
    "claims/factcc/val.jsonl",
    "FactCC's validation claims, each with its article, from SummaCoz's copy",
    as_jsonl(news.summac_claims),
    (_SUMMACOZ_VAL,),
    931,
)
FACTCC_TEST = Published(
    "claims/factcc/test.csv",
    at_commit(
        "kishanmaharaj/gaze-hallucination-detection",
        "79c8cd644766a3b641d64a905aaa88af6a40fcaf",
        "local attention bias/data/factcc/test_ann_ensemble.csv",
    ),
    _FACTCC_TERMS,
    "sha256:ede9e0df8963d1d528f22283cd8ada0a378aeb4ceab027ebc841b82121a49104",
)
