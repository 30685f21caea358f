// Sends a pasted token without going to its address, which the browser's history would keep.

const form = document.querySelector("#sign-in");

form.onsubmit = async (event) => {
  event.preventDefault();
  const response = await fetch(`/api/robots?${new URLSearchParams(new FormData(form))}`).catch(() => null);
  if (response?.ok) return location.reload();
  form.querySelector("output").textContent = response ? "That is not this server's token." : "The server does not answer.";
};
