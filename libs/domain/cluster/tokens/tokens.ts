import type { Grant } from '#contracts';

export interface Token {
  readonly id: string;
  readonly digest: string;
  readonly grant: Grant;
  readonly createdAtMs: number;
}

/** The tokens in force. */
export class Tokens {
  readonly byId = new Map<string, Token>();
  readonly byDigest = new Map<string, Token>();
  readonly byName = new Map<string, Token>();

  add(token: Token): void {
    this.byId.set(token.id, token);
    this.byDigest.set(token.digest, token);
    this.byName.set(token.grant.name, token);
  }

  delete(id: string): void {
    const token = this.byId.get(id);
    if (!token) return;
    this.byId.delete(id);
    this.byDigest.delete(token.digest);
    this.byName.delete(token.grant.name);
  }
}
