/** What every widget is made with: its custom element, and helpers for elements and numbers. */

/** @typedef {Record<string, string | number>} Attributes */

/**
 * Define `<live-NAME>`. Its shadow root keeps the page's styles out, and its own in.
 * @param {string} name
 * @param {(settings: any, host: HTMLElement) => HTMLElement} build
 */
export function defineWidget(name, build) {
  if (customElements.get(`live-${name}`)) return; // a cell was run again
  class Widget extends HTMLElement {
    connectedCallback() {
      if (this.shadowRoot) return; // JupyterLab detaches cells as they scroll away
      const content = build(JSON.parse(this.dataset.settings ?? ""), this);
      const style = html("style", {}, this.dataset.style ?? "");
      this.attachShadow({ mode: "open" }).append(style, content, html("slot"));
      // Keys that a control uses must not reach the shortcuts of a notebook or a slide deck.
      this.dataset.lmSuppressShortcuts = "true";
      this.addEventListener("keydown", (event) => {
        const moves = event.key.startsWith("Arrow") || ["Home", "End"].includes(event.key);
        const isButton = event.composedPath()[0] instanceof HTMLButtonElement;
        if (event.key === " " || (moves && !isButton)) event.stopPropagation();
      });
    }
  }
  customElements.define(`live-${name}`, Widget);
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 */
export function set(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export function html(tag, attributes = {}, ...children) {
  const element = set(document.createElement(tag), attributes);
  element.append(...children);
  return element;
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {(Node | string)[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  const element = set(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
  element.append(...children);
  return element;
}

/**
 * @param {string} text
 * @param {() => void} action
 */
export function button(text, action) {
  const element = html("button", { type: "button" }, text);
  element.addEventListener("click", action);
  return element;
}

/**
 * A row of radio buttons, of which the first is chosen.
 * @param {string} legend
 * @param {string[]} options
 * @param {(option: string) => void} choose
 */
export function choice(legend, options, choose) {
  const labels = options.map((option, index) => {
    const radio = html("input", { type: "radio", name: legend });
    radio.checked = index === 0;
    radio.addEventListener("change", () => choose(option));
    return html("label", {}, radio, option);
  });
  return html("fieldset", { class: "choice" }, html("legend", {}, legend), ...labels);
}

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const SIGNIFICANT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/**
 * A result, to three figures or to the nearest whole number.
 * @param {number} value
 */
export function rounded(value) {
  return (Math.abs(value) >= 100 ? WHOLE : SIGNIFICANT).format(value).replace("-", "−");
}

/**
 * A number that keeps changing, with decimals that stay in their places.
 * @param {number} value
 */
export function steady(value) {
  return Math.abs(value) >= 100 ? rounded(value) : value.toFixed(2).replace("-", "−");
}

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}
