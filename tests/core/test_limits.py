"""Each limit refuses clearly, and an input just inside it works, in a process whose memory and CPU time are capped."""

import zipfile

from helpers import python

CAPPED = """import itertools, os, resource, sys, psutil, workbench as wb
import pandas, workbench.graph, workbench._core.tables
os.chdir(sys.argv[1])
cache = wb.SemanticCache("cache")
cache.put("Warm", "up")
own = psutil.Process()
resource.setrlimit(resource.RLIMIT_AS, (own.memory_info().vms + 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(own.cpu_times()[:2])) + 90,) * 2)
large = 'ab ' * 1_600_000, '1' * 10**6, '订单' * 10**6
deep = loop = []
loop.append(loop)
for _ in range(5000):
    deep = [deep]
for line in sys.stdin:
    try:
        print(eval(line))
    except wb.WorkbenchError as error:
        print(error)"""
CASES = {
    "cache.get('a' * 5_000_001)": "more than 5,000,000 characters",
    "[cache.put(text, 'a') and cache.get(text).hit for text in large]": "[True, True, True]",
    "cache.ask(' '.join(f'order {n}' for n in range(100, 300_000)), len).reason": "more than 200 business keys",
    "cache.put('q', 'a' * 20_000_000)": "more than 20,000,000 characters",
    "cache.put('q', deep)": "nested more than 100 deep",
    "cache.put('q', loop)": "nested more than 100 deep",
    "cache.get('q', history=deep)": "JSON values",
    "wb.RelationGraph(itertools.repeat(('a', 'b', 'c')))": "more than 2,000,000 triples",
    "wb.RelationGraph('huge.csv')": "more than 200,000,000 bytes",
    "wb.RelationGraph('/dev/zero')": "more than 200,000,000 bytes",
    "wb.RelationGraph('bomb.xlsx')": "bytes unpacked",
    "wb.SemanticCache.from_yaml('huge.csv', 'other')": "more than 2,000,000 bytes",
    "wb.SemanticCache.from_yaml('bomb.yaml', 'other')": "more than 1,000,000 values",
    "wb.SemanticCache.from_yaml('deep.yaml', 'other')": "nested",
}


def test_every_limit_under_a_cap(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(5 * 10**9)
    with zipfile.ZipFile(tmp_path / "bomb.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", "a")
        archive.infolist()[0].file_size = 2 * 10**9
    levels = "".join(f"    a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))
    (tmp_path / "bomb.yaml").write_text(f"chat:\n  params:\n    a0: &a0 [1]\n{levels}")
    (tmp_path / "deep.yaml").write_text("chat: " + "[" * 3000 + "]" * 3000)
    said = python(CAPPED, tmp_path, input="\n".join(CASES)).splitlines()
    assert [line for line, expected in zip(said, CASES.values(), strict=True) if expected not in line] == []
