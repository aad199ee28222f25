// The API reference, drawn from the service's own OpenAPI document.

import { address, curl } from "./command.js";
import { $, html } from "./elements.js";

const BOUNDS = { minimum: "≥", exclusiveMinimum: ">", maximum: "≤", exclusiveMaximum: "<" };

const code = (text) => html("code", {}, String(text));
const badge = (method) => html("span", { class: `method ${method}` }, method);
const separated = (items, separator) => items.map((item, index) => [index && separator, item]);

/** Paragraphs and `code` are all the Markdown that the document uses. */
function prose(text = "") {
  const spans = (paragraph) => paragraph.split("`").map((span, i) => (i % 2 ? code(span) : span));
  return text.split(/\n\s*\n/).map((paragraph) => paragraph && html("p", {}, spans(paragraph)));
}

function typeOf(schema) {
  if (schema.$ref) {
    const name = schema.$ref.split("/").at(-1);
    return html("a", { href: `#${name}` }, name);
  }
  const choices = schema.anyOf ?? schema.oneOf;
  if (choices) return separated(choices.filter(({ type }) => type !== "null").map(typeOf), " or ");
  if (schema.enum) return ["one of ", separated(schema.enum.map(code), " ")];
  if (schema.items) return ["list of ", typeOf(schema.items)];
  if (schema.format === "binary" || schema.contentMediaType) return "file";
  if (schema.properties) {
    const fields = Object.entries(schema.properties);
    return separated(
      fields.map(([name, field]) => [code(name), ": ", typeOf(field)]),
      ", ",
    );
  }
  const bounds = Object.entries(BOUNDS).filter(([keyword]) => keyword in schema);
  return [schema.type, bounds.map(([keyword, sign]) => `, ${sign} ${schema[keyword]}`)];
}

function row(name, type, description) {
  const details = html("dd", {}, prose(description), html("div", { class: "type" }, type));
  return html("div", {}, html("dt", {}, code(name)), details);
}

function field(name, schema, description = schema.description) {
  const hasDefault = String(schema.default ?? "") !== "";
  return row(
    name,
    [typeOf(schema), hasDefault && ["; default ", code(schema.default)]],
    description,
  );
}

function contents(content = {}) {
  return Object.entries(content).map(([medium, { schema }]) =>
    html("div", {}, medium, schema && [" · ", typeOf(schema)]),
  );
}

const table = (title, rows) => rows.length > 0 && [html("h4", {}, title), html("dl", {}, rows)];

function operationCard({ id, method, path, operation }, needsKey) {
  const { summary, description, parameters = [], requestBody, responses = {} } = operation;
  const file = requestBody && (path === "/track" ? "video.mp4" : "photo.jpg");
  const command = curl(address(`.${path}`), { file, needsKey });
  const answers = (wanted) =>
    Object.entries(responses)
      .filter(([status]) => wanted(Number(status)))
      .map(([status, response]) => row(status, contents(response.content), response.description));
  const errors = answers((status) => status >= 400);
  const queries = parameters.map(({ name, schema, description }) =>
    field(name, schema, description),
  );
  return html(
    "article",
    { id, class: "card" },
    html("h3", {}, badge(method), code(path), html("span", { class: "quiet" }, summary)),
    prose(description),
    html("div", { class: "terminal" }, html("pre", {}, code(command))),
    table(
      "Request",
      requestBody ? [row("body", contents(requestBody.content), requestBody.description)] : [],
    ),
    table("Query", queries),
    table(
      "Reply",
      answers((status) => status < 400),
    ),
    errors.length && html("details", {}, html("summary", {}, "Errors"), html("dl", {}, errors)),
  );
}

function schemaCard([name, schema]) {
  const fields = Object.entries(schema.properties ?? {});
  return html(
    "article",
    { id: name, class: "card" },
    html("h3", {}, name),
    prose(schema.description),
    html(
      "dl",
      {},
      fields.map(([key, property]) => field(key, property)),
    ),
  );
}

function draw(api) {
  const operations = Object.entries(api.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => {
      return { id: method + path.replaceAll("/", "-"), method, path, operation };
    }),
  );
  const schemas = Object.entries(api.components.schemas);
  const needsKey = ({ operation: { security = api.security ?? [] } }) =>
    security.length > 0 && security.every((scheme) => Object.keys(scheme).length > 0);

  $("h1").append(" ", html("small", { class: "quiet" }, api.info.version));
  $("main").append(
    ...prose(api.info.description),
    html("h2", {}, "Calls"),
    ...operations.map((one) => operationCard(one, needsKey(one))),
    html("h2", {}, "Replies"),
    ...schemas.map(schemaCard),
  );
  $("#contents").append(
    html("h2", {}, "Calls"),
    ...operations.map(({ id, method, path }) => html("a", { href: `#${id}` }, badge(method), path)),
    html("h2", {}, "Replies"),
    ...schemas.map(([name]) => html("a", { href: `#${name}` }, name)),
  );
  // The browser looked for this anchor before it existed.
  if (location.hash) location.replace(location.hash);
}

try {
  const response = await fetch(address("openapi.json"));
  if (!response.ok) throw new Error(`HTTP ${response.status}`);
  draw(await response.json());
} catch (error) {
  $("#error").textContent =
    `openapi.json could not be read (${error.message}). Reload to try again.`;
}
