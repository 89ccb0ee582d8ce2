from real_kernel import kernel_in


def test_erase_leaves_nothing_of_one_user_and_all_of_another(tmp_path):
    def on_disk(word):
        return any(word.encode() in file.read_bytes() for file in (tmp_path / ".semcache").rglob("*") if file.is_file())

    with kernel_in(tmp_path) as kernel:
        kernel.run("def model(messages): return f'Seen {len(messages)}.'")
        for user, city in (("bob", "Valparaiso"), ("ann", "Reykjavik")):
            kernel.run(f"%agent --user {user} What is the rent in {city}?")
            kernel.run(f"%%semcache --model model --user {user} --chat talk\nI live in {city}.")
            kernel.run(f"%%semcache --call echo --user {user}\nHow old is {city}?")
            assert city in kernel.run(f"%semcache memory --user {user}")
        assert "--user" in kernel.run("%semcache erase")
        assert on_disk("Reykjavik")

        assert "verdicts: 1, conversations: 1" in kernel.run("%semcache erase --user ann")
        assert (on_disk("Reykjavik"), on_disk("Valparaiso")) == (False, True)
        assert "nothing has been asked" in kernel.run("%semcache explain")
        assert "nothing has been asked" in kernel.run("%agent trace")
        assert "Seen 1." in kernel.run("%%semcache --model model --user ann --chat talk\nWhere do I live?")
        assert "[Hit" in kernel.run("%%semcache --call echo --user bob\nHow old is Valparaiso?")
