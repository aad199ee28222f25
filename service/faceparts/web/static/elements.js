// Making elements. Strings become text nodes, so nothing is ever read as markup.

const maker =
  (namespace) =>
  (tag, attributes = {}, ...children) => {
    const element = document.createElementNS(namespace, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children.flat(Infinity).filter(Boolean));
    return element;
  };

export const html = maker("http://www.w3.org/1999/xhtml");
export const svg = maker("http://www.w3.org/2000/svg");
export const $ = (selector) => document.querySelector(selector);

/** Screen readers announce a live region whenever it is written, even with the same text. */
export function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
