import { z } from 'zod';

const LABEL = '[a-z0-9](?:[-a-z0-9]*[a-z0-9])?';
const SUBDOMAIN = `${LABEL}(?:\\.${LABEL})*`;
const DOMAIN = `(?=[^/]{1,63}(?:/|$))${SUBDOMAIN.replaceAll('a-z', 'A-Za-z')}`;
const IDENTIFIER = '[A-Za-z_][A-Za-z0-9_]{0,31}';
const WORD = '[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?';

function name(pattern: string, maxLength: number, expected: string): z.ZodString {
  return z
    .string()
    .max(maxLength, { abort: true })
    .regex(new RegExp(`^${pattern}$`), `expected ${expected}`);
}

export const dnsLabel = name(LABEL, 63, 'lower-case letters, digits and dashes, such as gpu-0');
export const dnsName = name(SUBDOMAIN, 253, 'lower-case letters, digits, dashes and dots');
export const driverName = name(DOMAIN, 63, 'a domain name, such as gpu.example.com');
export const poolName = name(`${SUBDOMAIN}(?:/${SUBDOMAIN})*`, 253, 'lower-case names joined by slashes');
export const requestReference = name(`${LABEL}(?:/${LABEL})?`, 127, 'request or request/subrequest');
export const attributeName = name(
  `(?:${DOMAIN}/)?${IDENTIFIER}`,
  96,
  'an identifier of up to 32 characters, with or without a domain, such as model or example.com/model',
);
export const fullAttributeName = name(
  `${DOMAIN}/${IDENTIFIER}`,
  96,
  'a domain and an identifier, such as gpu.example.com/model',
);
export const labelKey = name(`(?:${SUBDOMAIN}/)?${WORD}`, 317, 'a label name, such as example.com/ecc');
export const labelValue = name(`(?:${WORD})?`, 63, 'letters, digits, dashes, underscores and dots');

const NUMBER = '(0|[1-9]\\d*)';
const PRERELEASE = '(?:0|[1-9]\\d*|\\d*[A-Za-z-][0-9A-Za-z-]*)';
const BUILD = '[0-9A-Za-z-]+';

/** Strict Semantic Versioning 2.0.0. Captures the major, minor, patch and prerelease. */
export const SEMANTIC_VERSION = new RegExp(
  `^${NUMBER}\\.${NUMBER}\\.${NUMBER}(?:-(${PRERELEASE}(?:\\.${PRERELEASE})*))?(?:\\+${BUILD}(?:\\.${BUILD})*)?$`,
);

/** An attribute or capacity named without a domain belongs to its driver's. */
export function qualifiedName(driver: string, name: string): string {
  return name.includes('/') ? name : `${driver}/${name}`;
}
