// Polls the service and keeps the panels current. The chosen user and ranker live in the address, after `#`.

import { charts } from "./charts.js";
import { byId, show } from "./dom.js";
import * as panels from "./panels.js";
import { trustGraph } from "./trust.js";

const POLL_MS = 1000;
const NO_TOPICS = "Topics appear once the topics job has learnt from posts with text.";

let previous = { chosen: null, order: "", places: null, before: null };

const chosen = () => new URLSearchParams(location.hash.slice(1));

async function ask(path, query = "") {
  // Without the address's own user and password, which fetch() refuses.
  const url = new URL(`dashboard/${path}?${query}`, location.origin + location.pathname);
  const response = await fetch(url, { signal: AbortSignal.timeout(10_000) });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

function choose(user) {
  const ranker = byId("ranker").value;
  location.hash = new URLSearchParams({ user, ...(ranker && { ranker }) });
}

async function explain(post) {
  byId("post").value = post;
  const query = chosen();
  query.set("post", post);
  const verdict = await ask("why", query).catch((error) => ({ text: error.message }));
  if (byId("post").value === post) byId("verdict").textContent = verdict.text;
  byId("why").scrollIntoView({ block: "nearest" });
}

function setCondition(state, problems) {
  Object.assign(byId("condition"), { textContent: state, className: `pill ${state.replace(" ", "-")}` });
  Object.assign(byId("problems"), { textContent: problems.join("; "), hidden: !problems.length });
}

async function refreshOverview() {
  const { report, history, community, jobs, dead_letters } = await ask("overview");
  setCondition(!report.ok ? "unhealthy" : report.ready ? "live" : "catching up", report.problems);
  const { users, posts, engagements } = community.summary;
  show("totals", { events: report.events, users, posts, engagements, refused: report.status.refused }, panels.totals);
  show("charts", history, charts);
  show("active", community.active_users, (active) => panels.activeUsers(active, choose));
  show("topics", community.topics, (shares) => panels.topics(shares, NO_TOPICS));
  show("authorities", community.authorities, (top) => panels.authorities(top, explain));
  show("jobs", jobs, panels.jobs);
  show("letters", dead_letters, panels.letters);
  if (!chosen().has("user") && community.active_users.length) {
    location.replace(`#${new URLSearchParams({ user: community.active_users[0] })}`);
  }
}

/** Return the places in the last list that differed from this one, so that arrows stay until the next change. */
function placesBefore(query, items) {
  const ids = items.map((item) => item.post.id);
  const order = JSON.stringify(ids);
  if (previous.chosen !== query || previous.order !== order) {
    const before = previous.chosen === query ? previous.places : null;
    previous = { chosen: query, order, places: new Map(ids.map((id, place) => [id, place])), before };
  }
  return previous.before;
}

async function refreshUser() {
  const query = String(chosen());
  const view = await ask("user", query).catch((error) => ({
    user: "", note: error.message, items: [], neighbours: [], interest: [], actions: [],
  }));
  if (query !== String(chosen())) return;
  const before = placesBefore(query, view.items);
  byId("user-note").textContent = view.note;
  show("items", [query, view.items], () => panels.items(view.items, view.ts, before, { choose, explain }));
  show("trust", { user: view.user, neighbours: view.neighbours }, (trust) => trustGraph(trust, choose));
  show("interest", view.interest, (shares) => panels.topics(shares, "No recent engagement with a post that has topics."));
  show("actions", view.actions, (latest) => panels.actions(latest, explain));
}

function followAddress() {
  byId("user").value = chosen().get("user") ?? "";
  byId("ranker").value = chosen().get("ranker") ?? "";
  byId("verdict").textContent = "";
  byId("items").scrollTop = 0;
  refreshUser();
}

async function poll() {
  try {
    if (!document.hidden) {
      await refreshOverview();
      await refreshUser();
    }
  } catch (error) {
    setCondition("unreachable", [`The service does not answer (${error.message}); still trying.`]);
  }
  setTimeout(poll, POLL_MS);
}

function onSubmit(id, action) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}

onSubmit("choose", () => choose(byId("user").value));
onSubmit("why", () => explain(byId("post").value));
byId("ranker").addEventListener("change", () => choose(byId("user").value));
addEventListener("hashchange", followAddress);
followAddress();
poll();
