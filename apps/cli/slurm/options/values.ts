// The values of options, in Slurm's units.
import { readFileSync } from 'node:fs';
import { expandHostList } from '../host-list.js';
import { refuse } from '../messages.js';

/** Between SIGTERM and SIGKILL, as Slurm's KillWait. */
export const GRACE_MS = 30_000;
const MAX_HOSTS = 65_536;
const MEMORY_UNITS = 'KMGT';
const TIME_UNITS_MS = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

export function expected(what: string, typed: string): never {
  return refuse(`expected ${what}, got ${JSON.stringify(typed)}`);
}

export function wholeNumber(typed: string): number {
  return /^[+-]?\d{1,9}$/.test(typed) ? Number(typed) : expected('a whole number', typed);
}

export function positive(typed: string): number {
  return /^0*[1-9]\d{0,8}$/.test(typed) ? Number(typed) : expected('a whole number above 0', typed);
}

export function oneOf<Word extends string>(...words: Word[]): (typed: string) => Word {
  return (typed) => words.find((word) => word === typed.toLowerCase()) ?? expected(words.join(' or '), typed);
}

/** `2` or `2-4`. */
export function nodeRange(typed: string): { least: number; most: number } {
  const [least = '', most = least, more] = typed.split('-');
  const range = { least: positive(least), most: positive(most) };
  return more === undefined && range.least <= range.most ? range : expected('a number, or MIN-MAX', typed);
}

/** A bare number is megabytes, and every unit is a power of 1024. */
export function memoryBytes(typed: string): number {
  const [, amount, unit = 'M'] = /^(\d{1,15})(?:([KMGT])(?:i?B)?)?$/i.exec(typed) ?? [];
  if (!amount) expected('a whole number of megabytes, or one with K, M, G or T', typed);
  return Number(amount) * 1024 ** (MEMORY_UNITS.indexOf(unit.toUpperCase()) + 1);
}

/** A bare number is minutes, and seconds are rounded up to those. 0 is no limit. */
export function timeLimitMs(typed: string): number {
  if (/^(unlimited|infinite|-1)$/i.test(typed)) return 0;
  const [, days, clock] = /^(?:(\d{1,5})-)?(\d{1,9}(?::\d{1,9}){0,2})$/.exec(typed) ?? [];
  if (!clock) expected('minutes, M:S, H:M:S, D-H, D-H:M or D-H:M:S', typed);
  const parts = clock.split(':').map(Number);
  const [hours = 0, minutes = 0, seconds = 0] =
    days !== undefined || parts.length === 3 ? parts : [0, ...parts];
  return ((Number(days ?? 0) * 24 + hours) * 60 + minutes + Math.ceil(seconds / 60)) * 60_000;
}

/** Of `--immediate`: seconds, and without any, one. */
export function patienceMs(typed: string): number {
  return 1000 * (typed ? positive(typed) : 1);
}

/** A moment in local time, such as `2027-01-31T09:00`, `09:00`, `01/31`, `today` or `now-2days`. */
export function instantMs(typed: string, nowMs = Date.now()): number {
  const text = typed
    .toLowerCase()
    .replace(/^(today|midnight)$/, '00:00')
    .replace(/^noon$/, '12:00');
  const relative = /^now(?:([+-]\d{1,9})(?:(s)econd|(m)inute|(h)our|(d)ay|(w)eek|)s?)?$/.exec(text);
  if (relative) {
    const unit = relative.slice(2).find(Boolean) ?? 's';
    return nowMs + Number(relative[1] ?? 0) * TIME_UNITS_MS[unit as keyof typeof TIME_UNITS_MS];
  }
  const clock = String.raw`(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d))?`;
  const forms = [
    String.raw`(?<year>\d{4})-(?<month>\d\d?)-(?<day>\d\d?)(?:[t ]${clock})?`,
    String.raw`(?<month>\d\d)[/.]?(?<day>\d\d)(?:[/.]?(?<year>\d\d))?(?:-${clock})?`,
    clock,
  ];
  const found = forms.map((form) => new RegExp(`^${form}$`).exec(text)?.groups).find(Boolean);
  const now = new Date(nowMs);
  const { year = now.getFullYear(), month = now.getMonth() + 1, day = now.getDate() } = found ?? {};
  const time = [found?.hour, found?.minute, found?.second].map((part) => Number(part ?? 0));
  const date = new Date(
    Number(year) + (Number(year) < 100 ? 2000 : 0),
    Number(month) - 1,
    Number(day),
    ...time,
  );
  const isReal = found && date.getMonth() === Number(month) - 1 && date.getDate() === Number(day);
  return isReal ? date.getTime() : expected('a time such as 2027-01-31T09:00, 09:00 or now-2days', typed);
}

export interface Gres {
  name: string;
  type?: string;
  count: number;
}

/** Such as `gpu:a100:2,nvme`. */
export function gresList(typed: string): Gres[] {
  if (/^none$/i.test(typed)) return [{ name: 'gpu', count: 0 }];
  return typed.split(',').map((item) => {
    const [, name, type, count = '1'] =
      /^(?:gres[:/])?([\w.-]+)(?::(?!\d+$)([\w.+-]+))?(?::(\d{1,9}))?$/.exec(item) ?? [];
    return name
      ? { name: name.toLowerCase(), type, count: Number(count) }
      : expected('NAME[:TYPE][:COUNT]', item);
  });
}

/** `2` or `a100:2`. */
export function gpus(typed: string): Gres {
  const [, type, count] = /^(?:([\w.+-]+):)?(\d{1,9})$/.exec(typed) ?? [];
  return count ? { name: 'gpu', type, count: Number(count) } : expected('[TYPE:]COUNT', typed);
}

/** A host list, or with a slash a file of them. */
export function hostNames(typed: string): string[] {
  const list = (typed.includes('/') ? readFileSync(typed, 'utf8') : typed)
    .split(/\s+/)
    .filter(Boolean)
    .join();
  return expandHostList(list, MAX_HOSTS) ?? expected('nodes such as gpu-[1-3],cpu-7', typed);
}
