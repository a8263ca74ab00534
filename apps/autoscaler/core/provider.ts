import type { NodeType } from '#contracts';
import type { ListedInstance, Termination } from '#domain/scaling';
import type { Host } from '#runtime';

export interface LaunchRequest {
  /** The idempotency token, and the name that the node must join under. */
  instance: string;
  type: NodeType;
  /** Admits this one node. */
  token: string;
}

export interface TerminateRequest {
  instance: string;
  type: NodeType;
  /** Absent when no launch was ever answered. */
  providerId?: string;
}

/**
 * Where machines come from. Any call may throw or hang, and may have acted all the same.
 * `abandoned` fires once nobody waits for the answer.
 */
export interface Provider {
  readonly timeoutMs: number;
  readonly listEveryMs: number;
  /** For how long after its launch a machine may be unknown to `list` and `terminate`. */
  readonly listLagMs: number;
  /** One machine for one instance, however often it is called. `refused` means that there is none, as when sold out. */
  launch(
    request: LaunchRequest,
    abandoned: AbortSignal,
  ): Promise<{ providerId: string } | { refused: string }>;
  /** Called again and again, until the machine has ended. */
  terminate(request: TerminateRequest, abandoned: AbortSignal): Promise<Termination>;
  list(abandoned: AbortSignal): Promise<ListedInstance[]>;
}

const REASON_LENGTH = 500;

/** What a provider said or threw, fit to be stored in an event. */
export function reasonOf(failure: unknown): string {
  const text = failure instanceof Error ? failure.message : String(failure);
  return text
    .replace(/[\p{Cc}\s]+/gu, ' ')
    .trim()
    .slice(0, REASON_LENGTH);
}

/** Settles within the provider's timeout, whatever the provider does. */
export async function callProvider<T>(
  { host, providers }: { host: Host; providers: ReadonlyMap<string, Provider> },
  name: string,
  call: (provider: Provider, abandoned: AbortSignal) => Promise<T>,
): Promise<T> {
  const provider = providers.get(name);
  if (!provider) throw new Error(`the provider ${name} is no longer configured`);
  const abandon = new AbortController();
  const cancel = host.clock.after(provider.timeoutMs, () => abandon.abort());
  const timeout = new Promise<never>((_, reject) =>
    abandon.signal.addEventListener('abort', () =>
      reject(new Error(`the provider gave no answer within ${provider.timeoutMs / 1000} s`)),
    ),
  );
  try {
    return await Promise.race([timeout, call(provider, abandon.signal)]);
  } finally {
    cancel();
  }
}
