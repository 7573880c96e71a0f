// Keeps a page up to date, and sends its forms in place. Every page also works without it.

/** How long a form that has just moved ignores the pointer, lest a click meant for its neighbour lands on it. */
const SETTLE_MS = 800;
const RECONNECT_MS = 2000;
/** Attributes that the reader or this script sets. */
const OWN = new Set(["open", "data-moved", "data-sending"]);

/** @type {EventSource | undefined} */
let changes;
/** @type {WeakMap<Element, number>} */
const settling = new WeakMap();
let looking = false;
let lookAgain = false;
let toastTimer = 0;

/** @type {(id: string, text: string) => void} */
function say(id, text) {
  const place = document.getElementById(id);
  if (place && place.textContent !== text) place.textContent = text;
}

/** @type {(text: string, tone: "good" | "bad") => void} */
function toast(text, tone) {
  say("toast", text);
  document.getElementById("toast")?.setAttribute("class", tone);
  clearTimeout(toastTimer);
  // Bad news stays until the next action, lest a card that has gone be taken for a decision that counted.
  if (tone === "good") toastTimer = setTimeout(() => say("toast", ""), 4000);
}

/** @type {(response: Response) => Promise<Document>} */
async function pageOf(response) {
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

/** @type {(node: Node) => string} */
function idOf(node) {
  return node instanceof Element ? node.id : "";
}

/** @type {(element: Element) => boolean} */
function holdsDraft(element) {
  return [...element.querySelectorAll("textarea")].some((field) => field.value !== field.defaultValue);
}

/**
 * Makes `old` like `fresh`, keeping its nodes where it can, and with them focus and whatever was typed.
 * @type {(old: Node, fresh: Node) => void}
 */
function patch(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (OWN.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }

  // What has gone is left, and marked, for as long as it holds something that was typed.
  const ids = new Set([...fresh.children].map(idOf));
  const gone = new Set([...old.children].filter((child) => child.id && !ids.has(child.id)));
  for (const child of gone) {
    if (holdsDraft(child)) child.setAttribute("data-gone", "");
    else child.remove();
  }
  const left = [...old.childNodes].filter((child) => !gone.has(/** @type {Element} */ (child)));
  for (const wanted of [...fresh.childNodes]) {
    const id = idOf(wanted);
    const place = left.findIndex((child, index) => (id || index === 0) && idOf(child) === id);
    if (left[place]?.nodeName === wanted.nodeName) {
      left.splice(0, place).forEach((child) => child.remove());
      patch(/** @type {Node} */ (left.shift()), wanted);
    } else {
      old.insertBefore(wanted, left[0] ?? null);
    }
  }
  left.forEach((child) => child.remove());
}

/** @type {(page: Document) => void} */
function show(page) {
  const forms = () => [...document.querySelectorAll("form[data-in-place]")];
  const tops = new Map(forms().map((form) => [form, form.getBoundingClientRect().top]));
  const focused = cards().findIndex((card) => card.contains(document.activeElement));
  document.title = page.title;
  patch(document.body, page.body);
  for (const form of forms().filter((form) => tops.get(form) !== form.getBoundingClientRect().top)) {
    form.setAttribute("data-moved", "");
    clearTimeout(settling.get(form));
    settling.set(form, setTimeout(() => form.removeAttribute("data-moved"), SETTLE_MS));
  }
  if (focused >= 0 && document.activeElement === document.body) {
    (cards()[focused] ?? cards().at(-1))?.focus({ preventScroll: true });
  }
}

/** One look at a time, and a rest after a slow one. @type {() => Promise<void>} */
async function look() {
  lookAgain = true;
  if (looking) return;
  looking = true;
  while (lookAgain) {
    lookAgain = false;
    const started = performance.now();
    try {
      const response = await fetch(location.href);
      if (response.redirected && !holdsDraft(document.body)) location.reload();
      const isCurrent = response.ok && !response.redirected;
      const page = await pageOf(response);
      if (isCurrent) show(page);
      const why = response.redirected ? "You are signed out." : page.getElementById("problem")?.textContent;
      say("offline", isCurrent ? "" : `This page may be out of date. ${why ?? ""}`);
    } catch {
      say("offline", "This page may be out of date. Reconnecting…");
    }
    await new Promise((resume) => setTimeout(resume, Math.min(3 * (performance.now() - started), 5000)));
  }
  looking = false;
}

/** A hidden tab lets go, since a browser opens only six connections to a host. @type {() => void} */
function listen() {
  changes?.close();
  if (document.hidden || !document.body.hasAttribute("data-live")) return;
  const source = (changes = new EventSource("/console/changes"));
  source.onmessage = look;
  source.onerror = () => {
    source.close();
    look();
    setTimeout(listen, RECONNECT_MS);
  };
}

/** @type {(form: HTMLFormElement, button: HTMLButtonElement) => Promise<void>} */
async function send(form, button) {
  const { confirm: question, done = "" } = button.dataset;
  if (form.hasAttribute("data-sending") || (question && !confirm(question))) return;
  form.setAttribute("data-sending", "");
  // An update may take the form away before its answer comes.
  const isOnTaskPage = form.closest("#task") !== null;
  let [problem, isOvertaken] = ["", false];
  try {
    const fields = /** @type {string[][]} */ ([...new FormData(form, button)]);
    const response = await fetch(button.formAction, { method: "POST", body: new URLSearchParams(fields) });
    if (response.ok) {
      form.reset();
      toast(done, "good");
      // A retry is a new task, and a task's page follows the work there.
      if (isOnTaskPage && response.url !== location.origin + location.pathname) location.assign(response.url);
    } else {
      problem = (await pageOf(response)).getElementById("problem")?.textContent ?? `It failed with ${response.status}.`;
      isOvertaken = response.status === 409;
    }
  } catch {
    problem = "No answer came, so this may or may not be recorded. It is safe to send it again.";
  }
  if (problem && (isOvertaken || !form.isConnected)) toast(problem, "bad");
  form.querySelector(".problem")?.replaceChildren(problem);
  form.removeAttribute("data-sending");
  look();
}

/** @type {() => HTMLElement[]} */
function cards() {
  return [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(".card[tabindex], a.line, summary"))];
}

document.addEventListener("submit", (event) => {
  const { target, submitter } = event;
  if (target instanceof HTMLFormElement && "inPlace" in target.dataset && submitter instanceof HTMLButtonElement) {
    event.preventDefault();
    send(target, submitter);
  }
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!(target instanceof Element)) return;
  // On the Edit box, Enter would press the form's first button.
  if (key === "Enter" && target instanceof HTMLInputElement && target.type === "checkbox") {
    event.preventDefault();
    target.click();
  }
  const isTyping = target.matches("textarea, select, input:not([type=checkbox])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || (key !== "j" && key !== "k")) return;
  cards()[cards().findIndex((card) => card.contains(target)) + (key === "j" ? 1 : -1)]?.focus();
});

document.addEventListener("visibilitychange", listen);
listen();
/** @type {HTMLFormElement | null} */ (document.querySelector("form[data-send-at-once]"))?.submit();
