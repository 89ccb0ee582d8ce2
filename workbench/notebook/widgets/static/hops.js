// The paths from a question to its values, as a tree. Paths that start alike share their first hops.

function branches(paths) {
  const root = { children: [] };
  for (const path of paths) {
    let node = root;
    for (const step of path.steps) {
      let next = node.children.find((child) => child.edge === step.edge && child.node === step.node);
      if (!next) node.children.push((next = { ...step, tone: path.tone, children: [] }));
      node = next;
    }
    node.word ??= path.word;
  }
  return root.children;
}

function hopTree(paths, choose) {
  const draw = (nodes) =>
    h(
      "ul.branches",
      null,
      nodes.map((one) => {
        const box = h(one.cites ? "button.node" : "span.node", { title: one.node }, one.broken && "✗ ", one.node);
        if (one.cites) box.onclick = () => choose(one.cites, box);
        return h(
          `li.branch.${one.broken ? "wrong" : one.tone === "wrong" && one.children.length ? "quiet" : one.tone}-hop${one.broken ? ".broken" : ""}`,
          null,
          h("span.edge", null, one.edge),
          box,
          one.children.length ? draw(one.children) : h("span.quiet.word", { title: one.word }, one.word),
        );
      }),
    );
  return h("div.hops", null, h("span.node.start", null, "question"), draw(branches(paths)));
}
