// The service's URLs, and the curl command for a call.

const ROOT = new URL("..", import.meta.url);

export function address(path, query = {}) {
  const url = new URL(path, ROOT);
  url.search = new URLSearchParams(query);
  return url;
}

export function curl(url, { file, needsKey }) {
  const words = ["curl"];
  if (needsKey) words.push('-H "Authorization: Bearer $FACEPARTS_API_KEY"');
  // To curl, `@-` is standard input.
  if (file) words.push(`--data-binary @${quoted(file === "-" ? "./-" : file)}`);
  return [...words, quoted(url.href)].join(" ");
}

/** One word of a shell command. A control character, pasted as it is, would act as its key. */
function quoted(text) {
  if (/^[\w./:-]+$/.test(text)) return text;
  const octal = (control) => control.charCodeAt(0).toString(8).padStart(3, "0");
  const escaped = text
    .replaceAll("'", "'\\''")
    .replace(/[\0-\x1f\x7f]/g, (control) => `'$'\\${octal(control)}''`);
  return `'${escaped}'`;
}
