// The reader's choices live in the address, so that a link shares them and Back undoes them.

const CHOICES = ["suite", "task", "paper", "metric", "shapes", "cost", "budget", "played", "shown", "beside", "runs", "at"];

// The choices with which this element shows: a section, a panel, or something within one.
function choicesFor(element) {
  const panel = element?.closest(".panel");
  return { ...(panel && { [panel.dataset.kind]: panel.dataset.name }), at: element?.closest("section")?.id };
}

function stateInAddress() {
  const fragment = location.hash.slice(1), given = new URLSearchParams(fragment);
  if (!fragment.includes("=")) return { models: [], ...choicesFor(document.getElementById(fragment)) };
  return { ...Object.fromEntries(CHOICES.map(name => [name, given.get(name)])), models: given.getAll("model") };
}

function addressOf(state) {
  const chosen = CHOICES.filter(name => state[name]).map(name => [name, state[name]]);
  return "#" + new URLSearchParams([...chosen, ...state.models.map(name => ["model", name])]);
}

// The chosen metric, or else its counterpart among those offered, of which the first is the main one.
function metricAmong(offered, chosen) {
  const norms = chosen?.endsWith("_h1") ? offered.filter(name => name.endsWith("_h1")) : [];
  const wanted = [chosen, ...norms.filter(name => name === offered[0].replace("_l2", "_h1")), ...norms];
  return wanted.find(name => offered.includes(name)) ?? offered[0];
}
