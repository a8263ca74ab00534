const LONGEST = 512;

/** An error's message as a report may carry it. The gateway would refuse any other, on every connection. */
export function causeOf(error: unknown): string {
  return (error as Error).message.slice(0, LONGEST).replace(/\0|\p{Surrogate}/gu, '?');
}
