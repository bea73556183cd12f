import asyncio
import threading


async def test_slow_work_on_files_does_not_hold_up_the_look_up_of_an_address(bot):
    done = threading.Event()
    slow = asyncio.gather(*(asyncio.to_thread(done.wait) for _ in range(40)))
    await asyncio.sleep(0)
    try:
        assert await asyncio.wait_for(asyncio.get_running_loop().getaddrinfo("localhost", 80), 30)
    finally:
        done.set()
        await slow
