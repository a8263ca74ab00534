import { z } from 'zod';

const NUMBER = String.raw`(\d+(?:\.\d*)?|\.\d+)`;
const MILLIS = new RegExp(String.raw`^${NUMBER}\s*(m?)$`);
const FRACTION = /^(\d+)\s*\/\s*(0*[1-9]\d*)$/;
const BYTES = new RegExp(String.raw`^${NUMBER}\s*(?:([kmgtp])(i?))?b?$`, 'i');
const DURATION_PART = new RegExp(String.raw`${NUMBER}\s*(ms|s|m|h|d)\s*`, 'gy');
const UNIT_MS: Record<string, number> = { ms: 1, s: 1e3, m: 6e4, h: 36e5, d: 864e5 };

export const MAX_MILLIS = 1e12;
export const MAX_BYTES = 2 ** 50;
export const MAX_DURATION_MS = 3650 * 864e5;

/** `0.5`, `1/2` and `500m` are all 500. */
function readMillis(text: string): number | undefined {
  const fraction = FRACTION.exec(text);
  if (fraction) return (1000 * Number(fraction[1])) / Number(fraction[2]);
  const match = MILLIS.exec(text);
  return match ? Number(match[1]) * (match[2] ? 1 : 1000) : undefined;
}

/** `4Gi` and `4GiB` are powers of 1024; `4G` and `4GB` of 1000. Letter case is ignored. */
function readBytes(text: string): number | undefined {
  const match = BYTES.exec(text);
  if (!match) return undefined;
  const power = match[2] ? 'kmgtp'.indexOf(match[2].toLowerCase()) + 1 : 0;
  return Number(match[1]) * (match[3] ? 1024 : 1000) ** power;
}

/** `90s`, `1h30m`; a bare number is seconds. */
function readDurationMs(text: string): number | undefined {
  const spelled = /^[\d.]+$/.test(text) ? `${text}s` : text.toLowerCase();
  const parts = [...spelled.matchAll(DURATION_PART)];
  if (parts.length === 0 || parts.map(([part]) => part).join('') !== spelled) return undefined;
  return parts.reduce((sum, [, amount, unit]) => sum + Number(amount) * (UNIT_MS[unit ?? ''] ?? 0), 0);
}

interface Unit {
  read: (text: string) => number | undefined;
  /** To a whole number of the unit. */
  round: (amount: number) => number;
  examples: string;
  max: number;
  maxText: string;
}

// The margins absorb the error of binary fractions, as in 1.1 * 1000.
const roundUp = (amount: number): number => Math.ceil(amount - 1e-6);
const roundDown = (amount: number): number => Math.floor(amount + 1e-3);

type QuantitySchema = z.ZodType<number, string | number>;

function quantity(unit: Unit): QuantitySchema {
  const expected = `expected a quantity such as ${unit.examples}`;
  return z.union([z.string().max(40), z.number()], expected).transform((typed, context) => {
    const text = String(typed).trim();
    const amount = unit.read(text);
    // A tiny request must not become none.
    if (amount !== undefined && amount <= unit.max) return Math.max(amount > 0 ? 1 : 0, unit.round(amount));
    const cause = text.startsWith('-')
      ? 'must not be negative'
      : amount !== undefined || Number(text) > unit.max
        ? `must be at most ${unit.maxText}`
        : expected;
    context.addIssue({ code: 'custom', message: `${cause}, got ${JSON.stringify(typed)}` });
    return z.NEVER;
  });
}

/** Thousandths of a core, device or custom resource. Rounded down, so that a share of 1/n fits n times. */
export const millis = quantity({
  read: readMillis,
  round: roundDown,
  examples: '2, 0.5 or 500m',
  max: MAX_MILLIS,
  maxText: '1000000000',
});
export const bytes = quantity({
  read: readBytes,
  round: roundUp,
  examples: '512Mi, 4Gi or 4GB',
  max: MAX_BYTES,
  maxText: '1Pi',
});
export const durationMs = quantity({
  read: readDurationMs,
  round: roundUp,
  examples: '90s or 1h30m',
  max: MAX_DURATION_MS,
  maxText: '3650d',
});

const trimmed = (value: number): string => String(Number(value.toFixed(2)));

export function formatMillis(amount: number): string {
  return String(amount / 1000);
}

export function formatBytes(amount: number): string {
  const power = Math.min(5, Math.floor(Math.log2(Math.max(amount, 1)) / 10));
  return `${trimmed(amount / 1024 ** power)}${['B', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi'][power]}`;
}

/** How long something has lasted so far: in whole seconds, and at least one. */
export function formatAge(amountMs: number): string {
  return formatDuration(Math.max(Math.round(amountMs / 1000), 1) * 1000);
}

export function formatDuration(amountMs: number): string {
  if (amountMs < 1000) return `${Math.round(amountMs)}ms`;
  if (amountMs < 10_000) return `${Number((amountMs / 1000).toFixed(1))}s`;
  const seconds = Math.round(amountMs / 1000);
  const parts: [number, string][] = [
    [Math.floor(seconds / 86_400), 'd'],
    [Math.floor(seconds / 3600) % 24, 'h'],
    [Math.floor(seconds / 60) % 60, 'm'],
    [seconds % 60, 's'],
  ];
  const first = parts.findIndex(([count]) => count > 0);
  return parts
    .slice(first, first + 2)
    .map(([count, unit]) => (count > 0 ? `${count}${unit}` : ''))
    .join('');
}
