// Starts the page's own module. The content security policy allows only those modules that this script loads.

const src = import.meta.resolve(String(document.body.dataset.module));
document.head.append(Object.assign(document.createElement("script"), { type: "module", src }));
