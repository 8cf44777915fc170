"""Lists RAGTruth and the other labelled sets behind the default detector, with addresses and checksums."""

from hallu_jax.experiments import recipes
from hallu_jax.experiments.inputs import Built, Input, Published
from hallu_jax.experiments.recipes import as_jsonl
from hallu_jax.experiments.sources import FACTCC_TEST, FACTCC_VAL, at_commit


def _file(repository: str, commit: str, path: str, sha256: str = "", *, place: str = "") -> Published:
    place = place or f"downloads/{repository.partition('/')[2]}/{path.rpartition('/')[2]}"
    terms = f"see https://github.com/{repository}"
    return Published(place, at_commit(repository, commit, path), terms, sha256 and f"sha256:{sha256}")


def _files(repository: str, commit: str, path: str, *, place: str = "", **sums: str) -> tuple[Published, ...]:
    """Returns a file for each keyword, which stands for `{}` in `path` and `place`, and gives its SHA-256."""
    return tuple(
        _file(repository, commit, path.format(name), sha256, place=place.format(name))
        for name, sha256 in sums.items()
    )


def _repository(repository: str, commit: str) -> Published:
    place, address = f"downloads/{repository.partition('/')[2]}.zip", f"https://github.com/{repository}"
    return Published(place, f"{address}/archive/{commit}.zip", f"see {address}")


_RAGTRUTH = _files(
    "ParticleMedia/RAGTruth",
    "c103204b9ce28d6bbad859304bf30de72b8ed8fe",
    "dataset/{}.jsonl",
    response="e4c2e4ac24fff676d8984cc61c35d791612fadc58015335d97dd632375e18073",
    source_info="0dffc26ea9f3c1c3d7c7e8336b56ef1646e3cec876edffcca3c9c624d12d578b",
)
_SUMMEDITS = _files(
    "salesforce/factualNLG",
    "639f58a55baf34b32fe4b0137c062735fa9e360a",
    "data/summedits/summedits_{}.json",
    ectsum="dc255beb81ff1194b9069dfe03c1f888e0c5357c117e304bb44baaaa381a718b",
    news="aa06a1998cf7bfe6e40f8a79e0c10a1f77528165d8659056202c0ed679191c8e",
    podcast="3d6c777190ff1cad633fed48b52856774e078d8a8b78ae00189df7abb506f8dc",
    qmsumm="011e2b70ba291d1a75d14526fcacb156f70cb6ed66b375143768389b6db67bff",
    sales_call="81381ad89c8e3dd8450ee6355f847e8b76cbb134e126d5568a79a33334bb1fef",
    sales_email="8267fffdd318e513bde0f7efbd9226f908f1a5a2944f783902fdd0d6b0b8ccef",
    samsum="1d65ca667e646c7cc1cde9e6b35bdf43531eeea9191c692a9ac9ec0aa84eb5b5",
    scitldr="b4d359277bafa11587505f0332797266b69c316c713db17376f0d99413e4b350",
)
_WICE_DEV, _WICE_TEST = _files(
    "ryokamoi/wice",
    "ddeb6c183665e2a20c5f03c5aa07f03888b9870f",
    "data/entailment_retrieval/claim/{}.jsonl",
    dev="67531ca79bde4c81d3752fb69d9cb0d3d6763de5c3028f548b83ef053a6f8042",
    test="4c91b9e9590cfcd8f8a0f7288b5ff315af8ade946d7bf26f50fbd671bb86dbe8",
)
_DEFACTO_TRAIN, _DEFACTO_VAL, _DEFACTO_TEST = _files(
    "microsoft/DeFacto",
    "33e64fd2d49fc911eba9dd6fdcb380c9f624d284",
    "data/{}.jsonl",
    place="claims/defacto/{}.jsonl",
    train="53a0e42f2d627170e00d3db32a367bfe8280f2a61c77aee6e2f8a2a354b72f78",
    val="f7f4ec9c2526d5e7bb542dcfb05d5df6444d9840cc3036ef6b90a8d5377b6466",
    test="",
)
_FOOL_ME_TWICE_DEV, _FOOL_ME_TWICE_TEST = _files(
    "google-research/fool-me-twice",
    "eebcb7a3ea6c486542dc292fb783ee6a0dad4b08",
    "dataset/{}.jsonl",
    place="claims/fool_me_twice/{}.jsonl",
    dev="eeb36a4757fb86412f1d7ad5197ffd6ffa837c1cf7fb3c0067d82d0b65257229",
    test="",
)
_CG2C = _file(
    "derenlei/FactCG",
    "4eb1537fd05a134d8af2e5bbab64dd5d12e86f08",
    "data/training_stage2/CG2C_doc.json",
    "0a16f6040a1ca00effcdeaa9d72cf7d3f20c40c7865e49c03c9dffa1282315ce",
    place="claims/cg2c/CG2C_doc.json",
)
_FACTCHECK_GPT = _file(
    "yuxiaw/Factcheck-GPT",
    "7284eefd1dcb164e9b97a53b28afd9cb4c9734c0",
    "subtasks/subtask3_claim_evidence_stance.jsonl",
    "3bfa17d7b37bca82bcc0aacf69a8bbd85cffe117d337c95cf7c3b00e34b98d1a",
)
_FRANK = _file(
    "artidoro/frank",
    "80a88fb12cc0bfc17ff6ee2c5ebb0c4f4dd8a5f4",
    "data/human_annotations_sentence.json",
    "a17c6fb1f66b14e3f2d2c11fa9037839a34fa6c3f4ac3932c1da6a4771ec111f",
)
_QAGS = _file(
    "W4ngatang/qags",
    "07449840cc46a1980b4623644cff726b4fa4a371",
    "data/mturk_cnndm.jsonl",
    "5a6e20201f2c5d5d2489865137987c5d68d04c5b4e84662f99bb03862bb3a575",
)
_QUINTD = _repository("kasnerz/quintd", "fcf62248e5eb6d4b29065520db33cdc069cdb7c3")
_INFOTABS = _repository("infotabs/infotabs", "34e7dc0900a0d861ad62be3d7371d8eb0aace4fe")
_DIASUMFACT = _file("731935354/Dia-Sum-Fact", "42d7c39a62871289ae7e4df25e0ea07542ace649", "annotations.json")
_RAGBENCH_PAGE = "https://huggingface.co/datasets/galileo-ai/ragbench"
_RAGBENCH = tuple(
    Published(
        f"downloads/ragbench/{domain}_{split}.parquet",
        f"{_RAGBENCH_PAGE}/resolve/97808f3e5fd16ede40bbff6c2949af8139b2eb7b/{domain}/{split}-00000-of-00001.parquet",
        f"see {_RAGBENCH_PAGE}",
    )
    for domain in ("covidqa", "delucionqa", "emanual", "hagrid", "hotpotqa", "msmarco")
    for split in ("test", "train", "validation")
    if split != "train" or domain == "emanual"
)
_TABLE_ANSWERS = tuple(
    _file("yale-nlp/LLM-T2T", "e39c11a568397cc28bd27b510a6b4969ad87a28d", path)
    for path in (
        "data/FeTaQA/FeTaQA-v1_test_processed_500tables.json",
        *(
            f"output/FeTaQA/direct/{model}/{model}_direct_output_500tables_zero_shot.json"
            for model in ("GPT3.5", "GPT4")
        ),
        *(
            f"output/FeTaQA/direct/{model}_FeTaQA_output_500tables_without_CoT.json"
            for model in (
                "alpaca/gpt4-alpaca-lora-13B-HF",
                "llama2/Llama-2-70B-fp16",
                "tulu/tulu-13B-fp16",
                "vicuna/vicuna-13b-v1.3",
            )
        ),
    )
)
_D2T = "llm-span-annotators/span-annotation"
_D2T_TEXTS = "35d405e979d182ce05d33700af6d6bb71a836f0e"
_D2T_EVAL = (
    _file(
        _D2T,
        "49bcaeb162f056f2b872ba838c7b5746ca723392",
        "annotations/human/d2t-eval/test/annotations.jsonl",
        "8a4cfa938da7dd877894e0a767899b6c75d34def662b5309ba0aa7922165c7c8",
    ),
    _file(
        _D2T,
        _D2T_TEXTS,
        "inputs/d2t-eval/d2t-gsmarena/test.json",
        "ac8a34f0a0785f04849f3be548c256fce96ea04576fbb9c4a621b507dc75602a",
    ),
    *(
        _file(_D2T, _D2T_TEXTS, f"outputs/d2t-eval/{model}/d2t-gsmarena-{model}-test.jsonl", sha256)
        for model, sha256 in {
            "gemma2": "c8a937ba9219761373b059b12757e7ec35db9987b6b17d7e25b455dcc4a8408f",
            "gpt4o": "88916772e1aa7e85e3601afa925ac84bef3241dc13bd88ed677b1d2da0d0ccf8",
            "llama3-3": "6ad227c0ee1fbfd6b8a130959026de3a2089230b58a7e73769a06477db91ce9b",
            "phi3-5": "a945511f9c678191ed569f2547db0a4c612b142698e7b9cecce35496871bd013",
        }.items()
    ),
)

RAGTRUTH_TRAIN, RAGTRUTH_TEST = (
    Built(
        f"answers/ragtruth_{split}.jsonl",
        f"RAGTruth's {split} split, each response with its source",
        as_jsonl(recipes.ragtruth, split=split),
        _RAGTRUTH,
        rows,
    )
    for split, rows in (("train", 15_090), ("test", 2_700))
)
_SUMMEDITS_DEV, _SUMMEDITS_TEST = (
    Built(
        f"answers/summedits_{name}.jsonl",
        f"SummEdits' {split} split, in eight domains",
        as_jsonl(recipes.summedits, split=split),
        _SUMMEDITS,
        rows,
    )
    for name, split, rows in (("dev", "evaluation", 986), ("test", "test", 3_695))
)
_WICE = "WiCE's claims on their cited pages; partly supported is hallucinated"

# By the names that `experiments.mix` knows them by.
MIX_SETS: dict[str, Input] = {
    "ragtruth_train": RAGTRUTH_TRAIN,
    "summedits_dev": _SUMMEDITS_DEV,
    "wice_dev": Built("answers/wice_dev.jsonl", _WICE, as_jsonl(recipes.wice), (_WICE_DEV,), 349),
    "quintd": Built(
        "answers/quintd.jsonl",
        "Quintd's texts, with the spans that people found incorrect or not checkable",
        as_jsonl(recipes.quintd),
        (_QUINTD,),
        2_000,
    ),
    "d2t_eval": Built(
        "answers/d2t_eval.jsonl",
        "d2t-eval's texts on phones, with the spans that people found contradictory or not checkable",
        as_jsonl(recipes.d2t_eval),
        _D2T_EVAL,
    ),
    "factcheck_gpt": Built(
        "answers/factcheck_gpt.jsonl",
        "Factcheck-GPT's claims and passages; all but complete support is hallucinated",
        as_jsonl(recipes.factcheck_gpt),
        (_FACTCHECK_GPT,),
        3_305,
    ),
    "quintd_dev": Built(
        "answers/quintd_dev.jsonl",
        "The texts of Quintd's development split, with no labels",
        as_jsonl(recipes.quintd_dev),
        (_QUINTD,),
    ),
    "table_answers": Built(
        "answers/table_answers.jsonl",
        "Six LLMs' answers on FeTaQA's tables, with no labels",
        as_jsonl(recipes.table_answers),
        _TABLE_ANSWERS,
    ),
    "ragbench": Built(
        "answers/ragbench.jsonl",
        "RAGBench's answers in six domains, with the sentences that GPT-4 found unsupported",
        as_jsonl(recipes.ragbench),
        _RAGBENCH,
    ),
    "diasumfact": Built(
        "answers/diasumfact.jsonl",
        "DiaSumFact's summaries of dialogues, with the errors that people marked",
        as_jsonl(recipes.diasumfact),
        (_DIASUMFACT,),
    ),
    "infotabs": Built(
        "answers/infotabs.jsonl",
        "InfoTabS' sentences on their tables; all but entailment is hallucinated",
        as_jsonl(recipes.infotabs),
        (_INFOTABS,),
    ),
    "defacto_test": Built(
        "answers/defacto_test.jsonl",
        "DeFacto's test summaries and their corrections",
        as_jsonl(recipes.defacto),
        (_DEFACTO_TEST,),
    ),
    "fm2_test": Built(
        "answers/fm2_test.jsonl",
        "Fool Me Twice's test claims on their gold evidence",
        as_jsonl(recipes.fool_me_twice),
        (_FOOL_ME_TWICE_TEST,),
    ),
    "qags": Built(
        "claims/qags/mturk_cnndm.jsonl",
        "QAGS without FactCC's test articles",
        as_jsonl(recipes.qags),
        (_QAGS, FACTCC_TEST),
    ),
    "frank": Built(
        "claims/frank/val.jsonl",
        "FRANK's validation summaries by majority vote, without FactCC's test articles",
        as_jsonl(recipes.frank),
        (_FRANK, FACTCC_TEST),
    ),
    "defacto_train": _DEFACTO_TRAIN,
    "defacto": _DEFACTO_VAL,
    "fool_me_twice": _FOOL_ME_TWICE_DEV,
    "cg2c": _CG2C,
    "factcc": FACTCC_VAL,
}
# No training row may be on one of their documents.
MIX_TESTS: dict[str, Input] = {
    "factcc_test": FACTCC_TEST,
    "ragtruth_test": RAGTRUTH_TEST,
    "summedits_test": _SUMMEDITS_TEST,
    "wice_test": Built("answers/wice_test.jsonl", _WICE, as_jsonl(recipes.wice), (_WICE_TEST,), 358),
}
