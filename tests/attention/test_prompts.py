from workbench.attention.examples import GraphExample


def spelt(prompt, span):
    return prompt.text[prompt.offsets[span.start][0] : prompt.offsets[span[-1]][1]].strip()


def test_entities_are_linked_in_prose_after_the_chat_template(small):
    text = "Ann Lee is a chemist. She works for ACME Inc. in Lima. 李明住在中國。<|im_end|>"
    triples = [("Ann Lee", "employer", "Acme"), ("李明", "国家", "中国"), ("Acme", "owner", "Bo")]
    prompt = small.runner.prompt(GraphExample.of("Who employs Ms Lee?", triples, text, {"Ann Lee": "Ms Lee"}))
    assert [spelt(prompt, span) for _, span in prompt.mentions + prompt.question_entities] == [
        "Ann Lee",
        "ACME",
        "李明",
        "中國",
        "Ms Lee",
    ]
    assert spelt(prompt, prompt.fact_locations[triples[0]][0].sentence) == "She works for ACME Inc. in Lima."
    assert prompt.unlinked == (["Bo"], [triples[2]])
    assert "".join(word for word, _ in prompt.words()) == prompt.text
    assert prompt.ids.count(small.runner.tokenizer.eos_token_id) == 2
