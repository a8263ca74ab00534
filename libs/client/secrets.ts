function hex(bytes: Uint8Array): string {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, '0')).join('');
}

/** Unlike `randomUUID`, this also works on a page that is not served over TLS. */
export function randomHex(lengthBytes: number): string {
  return hex(crypto.getRandomValues(new Uint8Array(lengthBytes)));
}

export async function digestOf(bytes: Uint8Array<ArrayBuffer>): Promise<string> {
  return hex(new Uint8Array(await crypto.subtle.digest('SHA-256', bytes)));
}
