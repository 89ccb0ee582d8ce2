// The paths from a question to its values, drawn as a tree. Paths that start alike share their first hops.

function mergePaths(paths) {
  const root = { children: [] };
  for (const path of paths) {
    let parent = root;
    for (const step of path.steps) {
      let branch = parent.children.find((child) => child.edge === step.edge && child.node === step.node);
      if (!branch) {
        branch = { ...step, tone: path.tone, children: [] };
        parent.children.push(branch);
      }
      parent = branch;
    }
    parent.remark ??= path.remark;
  }
  return root.children;
}

/** Returns a branch's CSS classes. On a wrong path, only the broken hop and the last one are marked as wrong. */
function branchClasses(branch) {
  if (branch.broken) return "wrong-hop.broken";
  if (branch.tone === "wrong" && branch.children.length) return "quiet-hop";
  return `${branch.tone}-hop`;
}

function hopTree(paths, showQuote) {
  function drawBranch(branch) {
    const box = h(
      branch.cites ? "button.node" : "span.node",
      { title: branch.node },
      branch.broken && "✗ ",
      branch.node,
    );
    if (branch.cites) box.onclick = () => showQuote(branch.cites, box);
    const rest = branch.children.length
      ? drawBranches(branch.children)
      : h("span.quiet.word", { title: branch.remark }, branch.remark);
    return h(`li.branch.${branchClasses(branch)}`, null, h("span.edge", null, branch.edge), box, rest);
  }
  const drawBranches = (branches) => h("ul.branches", null, branches.map(drawBranch));
  return h("div.hops", null, h("span.node.start", null, "question"), drawBranches(mergePaths(paths)));
}
