// DOM and fetch utilities. To prevent XSS, insert user-supplied text only as textContent.

export const $ = (selector, root = document) => root.querySelector(selector);
export const cloneTemplate = selector => $(selector).content.firstElementChild.cloneNode(true);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function showError(message) {
  Object.assign($("#error"), { textContent: message, hidden: !message });
}

export async function fetchJson(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("Cannot connect to the server. Check that `thimble serve` is still running.");
  });
  const body = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw new Error(body.detail);
  return body;
}

export function setImageSource(image, url) {
  image.onload = () => image.classList.toggle("pixelated", image.naturalWidth <= 64);
  image.src = url;
  return image;
}
