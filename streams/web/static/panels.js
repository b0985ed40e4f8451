// The panels that are lists and tables.

import { ago, count, empty, html, percent, timeOfDay } from "./dom.js";

const text = (post) => html("bdi", post.text ? { title: post.text } : { class: "muted" }, post.text || "(no text)");

const idButton = (id, action) => html("button", { class: "id", type: "button", title: id, click: () => action(id) }, id);

function bar(share) {
  const fill = html("i");
  fill.style.width = percent(share);
  return html("span", { class: "bar" }, fill);
}

export const totals = (numbers) =>
  Object.entries(numbers).map(([name, value]) => html("div", {}, html("dd", {}, count(value)), html("dt", {}, name)));

export const activeUsers = (users, choose) =>
  users.length ? [html("span", {}, "Just active"), ...users.map((user) => idButton(user, choose))] : [];

/** `before` maps each post to its place in the previous list, if this user had one. */
export function items(list, now, before, { choose, explain }) {
  if (!list.length) return html("li", { class: "empty" }, "Nothing to list yet. Send some events.");
  return list.map(({ post, score, reasons }, place) => {
    const isNew = before && !before.has(post.id);
    const climb = before && !isNew ? before.get(post.id) - place : 0;
    const move = isNew ? "new" : climb ? `${climb > 0 ? "▲" : "▼"}${Math.abs(climb)}` : "";
    return html(
      "li",
      { class: isNew ? "arrived" : "", "data-post": post.id },
      html("span", { class: "place" }, place + 1, html("small", { class: climb < 0 ? "down" : "up" }, move)),
      html(
        "div",
        {},
        html("p", { class: "text" }, text(post)),
        html("p", { class: "reasons" }, reasons.map(({ code, text }) => html("span", { class: "reason", title: code }, text))),
      ),
      html(
        "aside",
        {},
        html("span", {}, idButton(post.id, explain), " ", html("b", { title: "score" }, +score.toPrecision(3))),
        post.author && html("span", {}, "by ", idButton(post.author, choose)),
        html("span", {}, ago(now - post.born)),
      ),
    );
  });
}

export function topics(shares, whenEmpty) {
  if (!shares.length) return empty(whenEmpty);
  return shares.map(({ topic, keywords, share }) =>
    html(
      "div",
      { class: "row", title: `topic ${topic}: ${keywords.join(", ")}` },
      html("bdi", {}, keywords.slice(0, 5).join(" · ")),
      bar(share / shares[0].share),
      html("span", { class: "number" }, percent(share)),
    ),
  );
}

export function authorities(top, explain) {
  if (!top.length) return empty("No post has been engaged with yet.");
  return top.map(({ post, authority }) =>
    html("div", { class: "row" }, idButton(post.id, explain), text(post), html("span", { class: "number" }, authority.toFixed(2))),
  );
}

export function actions(latest, explain) {
  if (!latest.length) return empty("No engagements yet.");
  return latest.map(({ type, post }) =>
    html("div", { class: "row" }, html("span", { class: "kind" }, type), text(post), idButton(post.id, explain)),
  );
}

export const jobs = (all) =>
  all.map(({ name, state, detail }) =>
    html(
      "div",
      { class: "row job" },
      html("b", {}, name),
      html("bdi", { class: "muted", title: detail }, detail),
      html("span", { class: `pill ${state}` }, state),
    ),
  );

export function letters(refused) {
  if (!refused.length) return empty("Nothing has been refused.");
  const source = ({ source, partition, offset, line }) =>
    [source, partition !== undefined && `partition ${partition}`, offset !== undefined && `offset ${offset}`, `line ${line}`]
      .filter(Boolean)
      .join(", ");
  const cells = (letter) => [timeOfDay(letter.ts), source(letter), letter.cause, html("code", {}, letter.excerpt)];
  return html(
    "table",
    {},
    html("tr", {}, ["time", "where", "cause", "input"].map((name) => html("th", {}, name))),
    refused.map((letter) => html("tr", {}, cells(letter).map((cell) => html("td", {}, cell)))),
  );
}
