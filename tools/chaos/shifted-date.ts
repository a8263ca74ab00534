// For `node --import shifted-date.js?file=PATH`: Date runs ahead by the milliseconds that this file holds.
import { readFileSync } from 'node:fs';

const READ_EVERY_MS = 100;

const file = new URL(import.meta.url).searchParams.get('file') ?? '';
const read = (): number => Number(readFileSync(file, 'utf8'));
let aheadMs = read();
setInterval(() => (aheadMs = read()), READ_EVERY_MS).unref();

const trueNow = Date.now;
Date.now = () => trueNow() + aheadMs;
globalThis.Date = new Proxy(Date, {
  construct: (target, args, newTarget) =>
    Reflect.construct(target, args.length > 0 ? args : [Date.now()], newTarget) as Date,
});
