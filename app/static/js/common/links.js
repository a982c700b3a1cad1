// Addresses of the pages, as main.js reads them.

export const sessionLink = (name) => `#/session?${new URLSearchParams({ name })}`;
export const studyLink = (name) => `#/study?${new URLSearchParams({ name })}`;
